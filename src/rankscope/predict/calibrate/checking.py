"""Replay the benchmark's trials at the sizes that were not fitted."""

from typing import NamedTuple

from rankscope.platform.model import Platform
from rankscope.predict.calibrate.fitting import is_fitted
from rankscope.predict.calibrate.measurements import PathTimings
from rankscope.sim.simulate import Job, simulate
from rankscope.trace.action import IRECV, NO_SLOT, RECV, SEND, WAITALL
from rankscope.trace.model import Site, Trace
from rankscope.trace.program import Program


class Check(NamedTuple):
    trial: str  # "one way" or "exchange"
    size: int
    measured: float
    predicted: float

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def check_path(
    platform: Platform, hosts: list[int], timings: PathTimings
) -> list[Check]:
    trials = [
        ("one way", timings.one_way, ((SEND,), (RECV,))),
        ("exchange", timings.exchange, ((IRECV, SEND, WAITALL),) * 2),
    ]
    return [
        Check(trial, size, seconds, _replay(platform, hosts, actions, size))
        for trial, measured, actions in trials
        for size, seconds in measured.items()
        if not is_fitted(size, timings.rendezvous)
    ]


def _replay(
    platform: Platform,
    hosts: list[int],
    actions: tuple[tuple[int, ...], ...],
    size: int,
) -> float:
    programs = [Program(), Program()]
    for rank, kinds in enumerate(actions):
        for kind in kinds:
            programs[rank].add(kind, size, peer=1 - rank, slot=NO_SLOT)
    trace = Trace(programs, [], [range(2)], lambda *_: Site(None, None))
    return simulate([Job(trace, hosts)], platform, {})[0].simulated_time
