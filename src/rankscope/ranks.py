"""Sets of ranks, written the way people write them: ``0-1,4``."""

from collections.abc import Iterable, Iterator

from rankscope.errors import InputError

MAX_RANKS = 1 << 24


class RankSet:
    """An immutable set of ranks that iterates in ascending order.

    It is one bit per rank in a Python integer, so that uniting the sets of a
    million-rank job costs a few memory copies.

    >>> str(RankSet([4, 0, 1]) | RankSet.parse("[5-7]"))
    '0-1,4-7'
    """

    __slots__ = ("bits",)

    def __init__(self, ranks: Iterable[int] = ()) -> None:
        members = list(ranks)
        if min(members, default=0) < 0:
            raise ValueError("a rank cannot be negative")
        bitmap = bytearray(max(members, default=0) // 8 + 1)
        for rank in members:
            bitmap[rank >> 3] |= 1 << (rank & 7)
        self.bits = int.from_bytes(bitmap, "little")

    @classmethod
    def from_bits(cls, bits: int) -> RankSet:
        ranks = cls.__new__(cls)
        ranks.bits = bits
        return ranks

    @classmethod
    def world(cls, size: int) -> RankSet:
        return cls.from_bits((1 << size) - 1)

    @classmethod
    def parse(cls, text: str) -> RankSet:
        """Read ``0-1,4``, with or without blanks and square brackets."""
        pieces = text.strip().removeprefix("[").removesuffix("]").strip()
        spans = sorted(_parse_span(piece) for piece in pieces.split(",") if pieces)
        digits = bytearray(b"0")
        for first, last in spans:
            digits += b"0" * (first + 1 - len(digits))
            digits += b"1" * (last + 2 - len(digits))
        return cls.from_bits(int(digits[::-1], 2) >> 1)

    def spans(self) -> Iterator[range]:
        """Yield each run of consecutive ranks."""
        digits = f"0{self.bits:b}"[::-1]
        stop = 0
        while (start := digits.find("1", stop)) >= 0:
            stop = digits.find("0", start)
            yield range(start, stop)

    @property
    def lowest(self) -> int:
        """The lowest rank, or -1 in the empty set."""
        return (self.bits & -self.bits).bit_length() - 1

    def brief(self, width: int = 60) -> str:
        """Return the set as text, cut short if it is wider than ``width``."""
        text = str(self)
        if len(text) <= width:
            return text
        return f"{text[: width - 20].rpartition(',')[0]},... ({len(self):,} in all)"

    def phrase(self) -> str:
        """Return ``rank 3`` or ``ranks 0-1,4``, for a sentence."""
        return f"rank {self}" if len(self) == 1 else f"ranks {self.brief()}"

    def __str__(self) -> str:
        return ",".join(
            f"{span.start}-{span[-1]}" if len(span) > 1 else str(span.start)
            for span in self.spans()
        )

    def __repr__(self) -> str:
        return f"RankSet.parse({str(self)!r})"

    def __iter__(self) -> Iterator[int]:
        for span in self.spans():
            yield from span

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __bool__(self) -> bool:
        return self.bits != 0

    def __contains__(self, rank: int) -> bool:
        return rank >= 0 and bool(self.bits >> rank & 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RankSet) and self.bits == other.bits

    def __hash__(self) -> int:
        return hash(self.bits)

    def __le__(self, other: RankSet) -> bool:
        return not self - other

    def __or__(self, other: RankSet) -> RankSet:
        return self.from_bits(self.bits | other.bits)

    def __and__(self, other: RankSet) -> RankSet:
        return self.from_bits(self.bits & other.bits)

    def __sub__(self, other: RankSet) -> RankSet:
        return self.from_bits(self.bits & ~other.bits)


def _parse_span(piece: str) -> tuple[int, int]:
    bounds = [bound.strip() for bound in piece.split("-", 1)]
    if all(bound.isdecimal() and len(bound) < 20 for bound in bounds):
        first, last = int(bounds[0]), int(bounds[-1])
        if last >= MAX_RANKS:
            cause = f"rank {last} is past the limit of {MAX_RANKS:,} ranks"
            raise InputError(cause, "Name only ranks that the job has.")
        if first <= last:
            return first, last
    raise InputError(
        f"{piece.strip()!r} is not a rank or an ascending range of ranks",
        "Write a set of ranks like 0-3,8.",
    )
