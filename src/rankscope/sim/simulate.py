"""Replay loaded traces on a loaded platform."""

import gc
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rankscope.collectives.planner import OPTION_KEYS, Planner
from rankscope.errors import InputError
from rankscope.platform.model import Platform
from rankscope.sim.engine import Engine
from rankscope.sim.journal import Journal
from rankscope.sim.matching import Request
from rankscope.sim.process import Instance
from rankscope.sim.settings import canonical_options, check_values, make_settings
from rankscope.trace.model import Trace
from rankscope.units import counted, parse_bandwidth, parse_time
lazy from rankscope.sim.stuck import diagnose

type Progress = Callable[[int, int], object]
"""Called now and then with the number of actions done, and their total."""

_LOOPBACK_BANDWIDTH, _LOOPBACK_LATENCY = "network/loopback-bw", "network/loopback-lat"


class Job(NamedTuple):
    """A trace, the host of each rank, and when the ranks start."""

    trace: Trace
    hosts: Sequence[int]
    start_time: float = 0.0
    start_flops: float = 0.0  # SimGrid's way to start late


class ReplayResult(NamedTuple):
    """A prediction. Times are seconds, and dates count from 0."""

    simulated_time: float
    rank_finish: list[float]
    rank_compute: list[float]
    rank_sleep: list[float]
    rank_waiting: list[float]
    start: float
    actions: int
    messages: int
    """With those of collectives."""
    message_bytes: int
    hosts: int
    """How many hosts the ranks occupy."""
    platform: str
    options: dict[str, str]
    algorithms: dict[str, list[str]]
    """The algorithms that ran, for each collective."""
    warnings: list[str]
    """What was not modelled, or was replaced by a fallback."""
    measured_time: float | None
    """What the recorded run really took."""


def combine_options(platform: Platform, cfg: Mapping[str, object]) -> dict[str, str]:
    """Check the options, and put them over those of the platform."""
    others = (*OPTION_KEYS, _LOOPBACK_BANDWIDTH, _LOOPBACK_LATENCY)
    options: dict[str, str] = {}
    for key, value in platform.config.items():
        try:
            option = canonical_options({key: value}, others)
            check_values(option)
        except InputError as error:
            where = platform.config_places.get(key, platform.name)
            raise InputError(error.cause, error.remedy, where) from None
        options |= option
    return options | canonical_options(cfg, others)


def simulate(
    jobs: Sequence[Job],
    platform: Platform,
    cfg: Mapping[str, object],
    progress: Progress | None = None,
    journal: Journal | None = None,
) -> list[ReplayResult]:
    """Run jobs together, and return a result for each. Raises ``DeadlockError``."""
    options = combine_options(platform, cfg)
    if any("loopback" in key for key in cfg):
        platform = platform.with_loopback(
            parse_bandwidth(options.get(_LOOPBACK_BANDWIDTH, "10GBps")),
            parse_time(options.get(_LOOPBACK_LATENCY, "0")),
        )
    planner = Planner({key: options[key] for key in OPTION_KEYS if key in options})
    engine = Engine(platform, make_settings(options), planner, journal)
    instances = [engine.add(*job) for job in jobs]
    collects = gc.isenabled()
    gc.disable()  # a replay makes no garbage, and tracing its requests costs a quarter
    try:
        engine.run(progress)
    finally:
        if collects:
            gc.enable()
        unmatched = engine.take_unmatched()

    results = []
    for job, instance in zip(jobs, instances, strict=True):
        left = [request for request in unmatched if request.owner.instance is instance]
        processes = [each for each in engine.processes if each.instance is instance]
        warnings = [*job.trace.warnings, *platform.warnings, *planner.fallbacks]
        if not job.trace.is_cut:
            if not all(process.has_ended() for process in processes):
                raise diagnose(instance, processes, left)
            warnings += _unreceived(job.trace, left)
        results.append(_result(job, instance, platform, options, planner, warnings))
    return results


def _unreceived(trace: Trace, sends: list[Request]) -> list[str]:
    if not sends:
        return []
    rank, site = min((send.owner.rank.number, send.site) for send in sends)
    place = f"one is sent by rank {rank} at {trace.locate(rank, site)}"
    return [f"nobody receives {counted(len(sends), 'message')}; {place}"]


def _result(
    job: Job,
    instance: Instance,
    platform: Platform,
    options: dict[str, str],
    planner: Planner,
    warnings: list[str],
) -> ReplayResult:
    ranks = instance.ranks
    finishes = [rank.finish for rank in ranks]
    return ReplayResult(
        simulated_time=max(finishes),
        rank_finish=finishes,
        rank_compute=[rank.compute_time for rank in ranks],
        rank_sleep=[rank.sleep_time for rank in ranks],
        rank_waiting=[
            max(0.0, rank.finish - rank.start - rank.compute_time - rank.sleep_time)
            for rank in ranks
        ],
        start=min(rank.start for rank in ranks),
        actions=job.trace.action_count,
        messages=instance.message_count,
        message_bytes=round(instance.byte_count),
        hosts=len(set(job.hosts)),
        platform=platform.description,
        options=options,
        algorithms={name: sorted(used) for name, used in sorted(planner.used.items())},
        warnings=warnings,
        measured_time=job.trace.measured_time,
    )
