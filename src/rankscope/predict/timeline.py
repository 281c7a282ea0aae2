"""What each rank does when in a replay: call by call as far as that fits.

Detail is kept for as many ranks as a budget allows, first for those on the critical
path. If any rank is left out, a grid of fixed size summarises them all.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple

from rankscope.errors import InputError
from rankscope.predict.accountant import Accountant
from rankscope.predict.chronicler import Chronicler, Grid, Shelf
from rankscope.predict.explanation import Explanation
from rankscope.predict.scenario import Scenario
from rankscope.ranks import RankSet
from rankscope.sim.process import CALL_NAMES
from rankscope.sim.simulate import Job, Progress, ReplayResult, simulate
from rankscope.trace.collective import OPERATIONS
from rankscope.trace.model import Site, Trace
from rankscope.units import counted, format_time

ACTIVITIES = ("compute", "sleep", "point-to-point", "collective")
PARTS = 15  # of a cell of the summary
_SPAN, _MESSAGE = 3, 4  # numbers in a lane
_MOST_ROWS, _CELLS_PER_ROW = 4096, 1 << 16
_FAVOURED = 8  # ranks of the critical path
_COLLECTIVES = {"mpi_init", "mpi_finalize"} | {
    f"mpi_{prefix}{operation}" for operation in OPERATIONS for prefix in ("", "i")
}
type Step = tuple[int, float, float, str]


class Budget(NamedTuple):
    spans: float = math.inf
    messages: float = math.inf
    cells: int = 1 << 20


class Span(NamedTuple):
    """``name`` is a call, compute or sleep. Computation has the site that ends it."""

    start: float
    end: float
    name: str
    activity: str
    site: Site


class Message(NamedTuple):
    source: int
    target: int
    start: float
    end: float
    bytes: int


class Summary(NamedTuple):
    ranks_per_row: int
    columns: int
    shares: bytearray
    """By row, column and activity, in ``PARTS`` of the cell."""


class Timeline(NamedTuple):
    trace: Trace
    result: ReplayResult
    start: float
    end: float
    lanes: dict[int, Sequence[float]]
    """The end, call and site of each span, for the ranks that have detail."""
    message_lanes: dict[int, Sequence[float]]
    """The target, start, end and size of each point-to-point message, by sender."""
    summary: Summary | None
    critical_steps: list[Step]
    """As in an explanation, but cut to the window."""

    def spans(self, rank: int) -> Iterator[Span]:
        lane, start = self.lanes[rank], self.start
        for end, call, number in zip(lane[::3], lane[1::3], lane[2::3], strict=True):
            site = self.trace.locate(rank, int(number))
            name, activity = CALL_NAMES[int(call)], activity_of(int(call))
            if name.startswith("MPI_"):
                name = site.call or name
            yield Span(start, end, name, ACTIVITIES[activity], site)
            start = end

    def messages(self, rank: int) -> Iterator[Message]:
        lane = self.message_lanes[rank]
        for at in range(0, len(lane), _MESSAGE):
            target, start, end, size = lane[at : at + _MESSAGE]
            yield Message(rank, int(target), start, end, round(size))


def activity_of(call: int) -> int:
    """Return the index in ``ACTIVITIES`` of an index of ``CALL_NAMES``."""
    name = CALL_NAMES.get(call, "").lower()
    if name in _COLLECTIVES:
        name = "collective"
    return ACTIVITIES.index(name if name in ACTIVITIES else "point-to-point")


def build_timeline(
    scenario: Scenario,
    explanation: Explanation | None = None,
    *,
    ranks: RankSet | None = None,
    window: tuple[float, float] | None = None,
    budget: Budget | None = None,
    progress: Progress | None = None,
) -> Timeline:
    """Replay a scenario for its timeline, and first for its critical path.

    An ``explanation`` that was made with ``keeps_steps`` saves that first replay.
    Only ``ranks`` get detail, and only the seconds in ``window`` are covered. With no
    budget, all detail is kept and there is no summary.
    """
    trace, size = scenario.trace, scenario.trace.size
    jobs = [Job(trace, scenario.hosts)]
    if explanation:
        result, path = explanation.result, explanation.critical_steps
    else:
        accountant = Accountant(trace, scenario.platform, keeps_steps=True)
        (result,) = simulate(
            jobs, scenario.platform, scenario.cfg, progress, accountant
        )
        path = accountant.critical_steps()
    start, end = _clipped(window, result.simulated_time)
    order = _by_interest(ranks, size, path)
    grid, limits = None, budget or Budget()
    most_spans = sum(len(program) + 3 for program in trace.programs)
    if budget and (most_spans > budget.spans or len(order) < size):
        grid = Grid(size, _MOST_ROWS, min(budget.cells, size * _CELLS_PER_ROW))
    spans = Shelf(size, order, limits.spans * _SPAN)
    messages = Shelf(size, order, limits.messages * _MESSAGE)
    activities = bytes(map(activity_of, range(256)))
    chronicler = Chronicler(spans, messages, grid, activities, start, end)
    simulate(jobs, scenario.platform, scenario.cfg, progress, chronicler)

    lanes, summary = _kept(spans), None
    if grid and len(lanes) < size:
        summary = Summary(grid.ranks_per_row, grid.columns, grid.shares(PARTS))
    steps = [
        (rank, max(first, start), min(last, end), what)
        for rank, first, last, what in path
        if last > start and first < end
    ]
    return Timeline(trace, result, start, end, lanes, _kept(messages), summary, steps)


def _kept(shelf: Shelf) -> dict[int, Sequence[float]]:
    return {rank: lane for rank, lane in enumerate(shelf.lanes) if lane is not None}


def _clipped(window: tuple[float, float] | None, total: float) -> tuple[float, float]:
    if window is None:
        return 0.0, total
    start, end = max(window[0], 0.0), min(window[1], total)
    if not start < end:
        cause = f"the window holds none of the run, which takes {format_time(total)}"
        raise InputError(cause, "Give a start before that, and an end after the start.")
    return start, end


def _by_interest(ranks: RankSet | None, size: int, path: list[Step]) -> list[int]:
    world = RankSet.world(size)
    chosen = world if ranks is None else ranks
    if lacking := chosen - world:
        cause = f"the trace has {counted(size, 'rank')}, and no {lacking.phrase()}"
        raise InputError(cause, f"Choose among {world}.")
    on_path: dict[int, float] = defaultdict(float)
    for rank, start, end, _ in path:
        on_path[rank] += end - start
    candidates = (rank for rank in on_path if rank in chosen)
    favoured = nlargest(_FAVOURED, candidates, key=on_path.__getitem__)
    return list(dict.fromkeys([*favoured, *chosen]))
