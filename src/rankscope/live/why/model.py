"""What is seen of each rank, and the diagnosis that is made of it."""

from typing import Literal, NamedTuple

from rankscope.live.model import Frame
from rankscope.live.problems import Failure, Problem
from rankscope.ranks import RankSet
from rankscope.record.state import RankState
from rankscope.waitfor import Verdict, Wait

type Activity = Literal[
    "moving",  # its MPI calls return
    "working",  # in one call, but it computes or moves data, or has had no time to
    "blocked",  # in one call, with nothing to do
    "polling",  # all its tests and probes are in vain
    "outside",
    "threaded",  # blocked, but another of its threads may yet call MPI
    "stopped",
    "finalised",
    "died",
    "unreadable",
]
OUTSIDE: tuple[Activity, ...] = "outside", "polling", "threaded", "stopped"
"""These ranks make no headway in MPI, but it is not MPI that holds them."""


class Loop(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


class Place(NamedTuple):
    """Where a thread is. Both its stack and the loops around it start outermost."""

    frames: tuple[Frame, ...] = ()
    loops: tuple[Loop, ...] = ()


def name_of(frame: Frame) -> str | None:
    """Return a frame's function or, if that has no name, ``solver+0x11f4``."""
    if frame.function is None and frame.offset is not None:
        return f"{frame.module}+{frame.offset:#x}"
    return frame.function


class Observation(NamedTuple):
    """What a rank did for as long as it was watched."""

    rank: int
    activity: Activity
    mark: tuple[int, ...] = ()
    """It changes when the rank goes on."""
    wait: Wait | None = None
    """Its call, as recovered from its stack."""
    state: RankState | None = None
    """What it publishes under ``rankscope run``."""
    place: Place = Place()
    failure: Failure | None = None
    may_be_long: bool = False
    """Whether its call might be moving a long message, hidden in the host's traffic."""


class HostReport(NamedTuple):
    observations: list[Observation]
    is_quiet: bool
    """Whether no data moved between its ranks, and none is known to be on its way."""
    started: int
    """How many ranks the launcher says that it started there, or 0."""


class Absence(NamedTuple):
    """Ranks that others wait for, and that are not blocked themselves."""

    ranks: RankSet
    activity: Activity
    place: Place = Place()


class Diagnosis(NamedTuple):
    job: str
    size: int
    verdict: Verdict
    is_exact: bool
    """Whether the ranks published their calls, as they do under ``rankscope run``."""
    absences: list[Absence]
    hints: list[str]
    problems: list[Problem]
    """The ranks and hosts that could not be read."""
