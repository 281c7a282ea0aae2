"""What ``explain`` returns."""

from typing import NamedTuple

from rankscope.ranks import RankSet
from rankscope.sim.simulate import ReplayResult
from rankscope.trace.model import Site


class Loop(NamedTuple):
    function: str
    file: str | None
    line: int | None


class Cost(NamedTuple):
    """Seconds that one cause takes at one place.

    ``kind`` is compute, sleep, overhead, latency, bandwidth or contention, and for a
    wait also late sender, late receiver or imbalance. In a recording, computation is
    placed at the call that ends it. What is too small to list has no place.
    """

    kind: str
    seconds: float
    call: str
    site: Site = Site(None, None)
    rank: int | None = None
    """The rank that has most of it or, for a wait, one that waits long for ``peer``."""
    peer: int | None = None
    """The rank that is waited for most."""
    loops: tuple[Loop, ...] = ()
    """Around the call, outermost first. Only a recording with samples knows them."""


class LinkUse(NamedTuple):
    name: str
    utilisation: float
    """The fraction of the run that its traffic needs at full bandwidth."""
    bytes: int
    routes: int


class Efficiency(NamedTuple):
    """The factors of the POP model, as fractions. Useful time is that outside MPI."""

    parallel: float
    """Mean useful time over the run's time: the product of the next two."""
    load_balance: float
    """Mean useful time over the largest."""
    communication: float
    """The largest useful time over the run's time: the product of the next two."""
    serialisation: float | None
    """The largest useful time over the time on an ideal network."""
    transfer: float | None
    """The time on an ideal network over the run's time."""


class Finding(NamedTuple):
    """A reason for the run's length, and how much of the critical path it takes."""

    kind: str
    seconds: float
    text: str


class UnsafeSend(NamedTuple):
    """A send that returns only because MPI buffers it, which MPI does not promise."""

    ranks: RankSet
    call: str
    site: Site

    def __str__(self) -> str:
        return f"{self.ranks.phrase()}: {self.call} at {self.site}"


class WhatIf(NamedTuple):
    change: str
    simulated_time: float


class Explanation(NamedTuple):
    result: ReplayResult
    critical_path: list[Cost]
    """Largest first. It sums to the simulated time."""
    critical_by_call: dict[tuple[str, str], float]
    """The same by kind and call."""
    critical_ranks: dict[int, float]
    """How long each rank is outside MPI on the path."""
    critical_steps: list[tuple[int, float, float, str]]
    """If asked for, the path in order: rank, start, end, and compute, sleep or MPI."""
    waits: list[Cost]
    """Largest first, and summed over ranks."""
    waits_by_call: dict[tuple[str, str], float]
    links: list[LinkUse]
    """The busiest."""
    ranks_per_cell: int
    matrix: list[tuple[int, int, int, int]]
    """First sender, first receiver, bytes and messages of each cell that has any."""
    efficiency: Efficiency
    unsafe_sends: list[UnsafeSend]
    what_ifs: list[WhatIf]
    findings: list[Finding]
    """Largest first."""


def by_kind(by_call: dict[tuple[str, str], float]) -> dict[str, float]:
    """Add seconds up over calls, largest first."""
    totals: dict[str, float] = {}
    for (kind, _), seconds in by_call.items():
        totals[kind] = totals.get(kind, 0.0) + seconds
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def by_loop(costs: list[Cost]) -> dict[Loop, dict[str, float]]:
    """Add seconds up by kind for each loop, with its inner loops; largest first.

    Only time in MPI counts, since what a rank computes before a call may lie anywhere.
    """
    totals: dict[Loop, dict[str, float]] = {}
    for cost in (cost for cost in costs if cost.kind not in ("compute", "sleep")):
        for loop in dict.fromkeys(cost.loops):
            kinds = totals.setdefault(loop, {})
            kinds[cost.kind] = kinds.get(cost.kind, 0.0) + cost.seconds
    return dict(sorted(totals.items(), key=lambda item: -sum(item[1].values())))
