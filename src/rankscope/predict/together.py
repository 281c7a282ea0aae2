"""Replay several traces at once on one platform, to see how they slow each other."""

import os
from collections.abc import Sequence
from typing import NamedTuple, Unpack
lazy import shlex

from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.platform.placement import place_ranks
from rankscope.predict.scenario import (
    Options,
    check_rank_count,
    load_machine,
    read_trace,
)
from rankscope.sim.simulate import Job, Progress, ReplayResult, simulate
from rankscope.trace.model import Trace
from rankscope.trace.sources import TraceFile, find_listed
from rankscope.units import parse_time

_SYNTAX = "Write each job as: NAME TRACE RANKS DELAY [HOSTFILE]"


class JobSpec(NamedTuple):
    """One job. Without a hostfile, it takes the next slots of the shared one."""

    trace: Trace | StrPath
    name: str = ""
    start_time: float = 0.0
    hostfile: StrPath | None = None
    start_flops: float = 0.0
    ranks: int | None = None


class JobOutcome(NamedTuple):
    name: str
    together: ReplayResult
    alone: ReplayResult

    @property
    def duration(self) -> float:
        return self.together.simulated_time - self.together.start

    @property
    def duration_alone(self) -> float:
        return self.alone.simulated_time - self.alone.start

    @property
    def slowdown(self) -> float:
        """How many times longer it runs beside the others."""
        return self.duration / self.duration_alone if self.duration_alone else 1.0


def read_description(path: StrPath) -> list[JobSpec]:
    """Read lines of ``NAME TRACE RANKS DELAY [HOSTFILE]``.

    A delay is in flops, as for SimGrid, unless it has a unit of time.
    """
    path = os.fspath(path)
    specs = []
    for number, line in TraceFile(path).lines():
        try:
            name, trace, ranks, delay, *hostfile = shlex.split(os.fsdecode(line), True)
            files = [find_listed(file, path) or file for file in (trace, *hostfile[:1])]
            spec = JobSpec(files[0], name, 0.0, (*files, None)[1], ranks=int(ranks))
            if delay[-1:].isalpha():
                specs.append(spec._replace(start_time=parse_time(delay)))
            else:
                specs.append(spec._replace(start_flops=parse_time(delay)))
        except ValueError:
            raise InputError("this is not a job", _SYNTAX, f"{path}:{number}") from None
        except InputError as error:
            raise error.at(f"{path}:{number}") from None
    return specs


def replay_together(
    specs: Sequence[JobSpec],
    *,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> list[JobOutcome]:
    """Replay the jobs together, and then each alone on the same hosts."""
    traces: list[Trace] = []
    read: dict[str, Trace] = {}
    for spec in specs:
        trace, where = spec.trace, spec.name
        if not isinstance(trace, Trace):
            where = os.fspath(trace)
            trace = read[where] = read.get(where) or read_trace(
                where, options.get("dialect")
            )
        check_rank_count(trace, spec.ranks, where)
        traces.append(trace)

    platform, slots = load_machine(sum(trace.size for trace in traces), options)
    jobs, taken = [], 0
    for spec, trace in zip(specs, traces, strict=True):
        if spec.hostfile is None:
            hosts = slots[taken : taken + trace.size]
            taken += trace.size
        else:
            hosts = place_ranks(
                platform, trace.size, spec.hostfile, options.get("mapping")
            )
        jobs.append(Job(trace, hosts, spec.start_time, spec.start_flops))

    cfg = options.get("cfg", {})
    together = simulate(jobs, platform, cfg, progress)
    return [
        JobOutcome(
            spec.name or str(number),
            result,
            simulate([job], platform, cfg, progress)[0],
        )
        for number, (spec, job, result) in enumerate(
            zip(specs, jobs, together, strict=True), 1
        )
    ]
