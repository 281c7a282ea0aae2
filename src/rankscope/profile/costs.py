"""Samples by rank, held so that adding them up is one addition.

A *tally* is a Python integer. Its low 64 bits are the total, and above them each rank
has 32 bits. Summing the tallies of a thousand ranks then runs at the speed of memory.
"""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

from rankscope.profile.capture import Scope

_TOTAL_BITS = 64
_LANE_BYTES = 4


def empty_lanes(ranks: int) -> array[int]:
    return array("I", bytes(_LANE_BYTES * ranks))


def tally_of(lanes: array[int]) -> int:
    return int.from_bytes(lanes, "little") << _TOTAL_BITS | sum(lanes)


def total(tally: int) -> int:
    return tally & (1 << _TOTAL_BITS) - 1


class Spread(NamedTuple):
    """Seconds of CPU time over the ranks."""

    minimum: float
    mean: float
    maximum: float
    minimum_rank: int
    maximum_rank: int


class Row(NamedTuple):
    """A scope and its cost. A list of rows goes straight into a data frame."""

    kind: str
    name: str
    """For a loop or a statement, that of the function whose text it is in."""
    file: str | None
    line: int | None
    inclusive: float
    """The fraction of all samples that are within it, or in what it calls."""
    exclusive: float
    """The fraction for which it is the innermost of its kind in the running frame."""
    module: str
    offset: int | None
    vectorised: bool | None
    vector_bits: int | None
    samples: int
    """The inclusive cost, which the rest gives in seconds for each rank."""
    minimum: float
    mean: float
    maximum: float
    minimum_rank: int
    maximum_rank: int


class Scale:
    """Turns tallies into fractions and seconds."""

    def __init__(self, ranks: Iterable[int], samples: int, rate: float) -> None:
        self.ranks = list(ranks)
        self.samples = samples
        self.rate = rate

    def fraction(self, tally: int) -> float:
        return total(tally) / (self.samples or 1)

    def lanes(self, tally: int) -> array[int]:
        """Return each rank's samples, in the order of ``ranks``."""
        size = _LANE_BYTES * len(self.ranks)
        return array("I", (tally >> _TOTAL_BITS).to_bytes(size, "little"))

    def seconds(self, tally: int) -> dict[int, float]:
        lanes = zip(self.ranks, self.lanes(tally), strict=True)
        return {rank: samples / self.rate for rank, samples in lanes}

    def spread(self, tally: int) -> Spread:
        lanes = self.lanes(tally)
        least, most = min(lanes), max(lanes)
        return Spread(
            least / self.rate,
            total(tally) / len(lanes) / self.rate,
            most / self.rate,
            self.ranks[lanes.index(least)],
            self.ranks[lanes.index(most)],
        )

    def row(
        self, scope: Scope, inclusive: int, exclusive: int, vector_bits: int | None
    ) -> Row:
        return Row(
            scope.kind,
            scope.name,
            scope.file,
            scope.line,
            self.fraction(inclusive),
            self.fraction(exclusive),
            scope.module,
            scope.offset,
            None if vector_bits is None else vector_bits > 0,
            vector_bits if vector_bits and vector_bits > 1 else None,
            total(inclusive),
            *self.spread(inclusive),
        )
