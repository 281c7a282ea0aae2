"""Host names, most of which are a prefix, a number and a suffix: ``node[0-3,7].lan``.

They are stored as spans of numbers, so that a cluster costs the same at any size.
"""

from bisect import bisect_left, bisect_right

from rankscope.errors import InputError
from rankscope.platform.resources import MAX_HOSTS

MAX_DIGITS = 18


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS


def check_host_count(count: int) -> None:
    if count > MAX_HOSTS:
        raise InputError(
            f"{count:,} hosts are more than the limit of {MAX_HOSTS:,}",
            "Describe only the hosts that the job uses.",
        )


def parse_radical(text: str) -> tuple[range, ...]:
    """Read the numbers of a cluster's hosts, such as ``0-3,7``."""
    spans = []
    for piece in text.split(","):
        ends = [end.strip() for end in piece.split("-")]
        if len(ends) > 2 or not all(map(is_number, ends)):
            cause = f"{piece.strip()!r} in the radical is not a number or a range"
            raise InputError(cause, 'Write it like radical="0-3,7".')
        first, last = int(ends[0]), int(ends[-1])
        if last < first:
            cause = f"the range {first}-{last} in the radical is empty"
            raise InputError(cause, f"Write {last}-{first}.")
        spans.append(range(first, last + 1))
    check_host_count(sum(map(len, spans)))
    return tuple(spans)


def format_radical(radical: tuple[range, ...]) -> str:
    return ",".join(
        f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in radical
    )


def resize_radical(radical: tuple[range, ...], count: int) -> tuple[range, ...]:
    """Keep the first ``count`` numbers, counting on from the highest if need be."""
    spans = []
    for span in radical:
        if count > 0:
            spans.append(span[:count])
        count -= len(span)
    if count > 0:
        top = max(span.stop for span in radical)
        start = spans.pop().start if spans[-1].stop == top else top
        spans.append(range(start, top + count))
    return tuple(spans)


class HostNames:
    """Finds a host's index from its name, and refuses a name that is taken."""

    def __init__(self) -> None:
        self._listed: dict[str, int] = {}
        # For each prefix and suffix: (first number, last number, first index), sorted.
        self._spans: dict[tuple[str, str], list[tuple[int, int, int]]] = {}
        self._affix_lengths: set[tuple[int, int]] = set()

    def add(self, name: str, index: int) -> None:
        if self.find(name) is not None:
            raise _taken(name)
        self._listed[name] = index

    def add_numbered(
        self, prefix: str, radical: tuple[range, ...], suffix: str, index: int
    ) -> None:
        spans = self._spans.setdefault((prefix, suffix), [])
        self._affix_lengths.add((len(prefix), len(suffix)))
        for span in radical:
            place = bisect_left(spans, (span.stop,))
            if place and spans[place - 1][1] >= span.start:
                raise _taken(f"{prefix}{max(span.start, spans[place - 1][0])}{suffix}")
            spans.insert(place, (span.start, span.stop - 1, index))
            index += len(span)

    def check_distinct(self) -> None:
        """Refuse a listed host that a later cluster names again."""
        if self._spans:
            for name in self._listed:
                if self._find_numbered(name) is not None:
                    raise _taken(name)

    def find(self, name: str) -> int | None:
        index = self._listed.get(name)
        return self._find_numbered(name) if index is None else index

    def _find_numbered(self, name: str) -> int | None:
        found = None
        for before, after in self._affix_lengths:
            end = len(name) - after
            spans = self._spans.get((name[:before], name[end:]))
            digits = name[before:end]
            if not spans or not is_number(digits) or digits != str(int(digits)):
                continue
            number = int(digits)
            first, last, index = spans[bisect_right(spans, (number + 1,)) - 1]
            if first <= number <= last:
                if found is not None:  # as n1 and 0 spell the same as n and 10
                    raise _taken(name)
                found = index + number - first
        return found


def _taken(name: str) -> InputError:
    return InputError(f"two hosts are named {name!r}", "Give each its own name.")
