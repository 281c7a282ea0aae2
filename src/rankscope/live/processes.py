"""A row for each rank: its process, its share of a core, and its present MPI call."""

import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from rankscope.binary.address_space import Modules
from rankscope.errors import UnavailableError
from rankscope.live import CPU_INTERVAL, TIMEOUT, procfs
from rankscope.live.hosts import gather
from rankscope.live.jobs import Job, Rank
from rankscope.live.mpi_calls import CallFinder
from rankscope.live.problems import Failure, Problem, grouped
from rankscope.live.snapshot import EXITED, ProcessSnapshot, Snapshotter
from rankscope.ranks import RankSet

UNNAMED_CALL = "MPI"
_LEAST_CPU_GAP, _LEAST_MEMORY_GAP = 0.2, 32 << 20


class RankProcess(NamedTuple):
    rank: int
    pid: int
    state: str
    """R running, S asleep, D uninterruptible, T stopped, t under a debugger."""
    cpu: float
    """The cores that it used during the interval."""
    memory: int
    """Resident bytes."""
    virtual_memory: int
    core: int
    threads: int
    name: str
    load: float
    """Its host's load average over a minute."""
    call: str | None
    """Its main thread's MPI call, the empty string outside MPI, ``None`` if unknown."""
    host: str = ""
    outliers: tuple[str, ...] = ()
    """Which of ``state``, ``cpu``, ``memory`` and ``call`` set it apart."""


class ProcessTable(NamedTuple):
    job: str
    size: int
    rows: list[RankProcess]
    problems: list[Problem]


def job_processes(
    job: Job,
    ranks: RankSet | None = None,
    interval: float = CPU_INTERVAL,
    timeout: float = TIMEOUT,
    calls: bool = True,
) -> ProcessTable:
    """Measure the ranks for ``interval`` seconds. Only ``calls`` needs to attach."""
    options = {"interval": interval, "calls": calls}
    size, answers, problems = gather(
        job, host_processes, options, ranks, timeout + interval
    )
    rows = [
        RankProcess(*fields)._replace(host=host)
        for host, _, result in answers
        for fields in result["rows"]
    ]
    failures = grouped(
        (host, [rank], Failure(*failure))
        for host, _, result in answers
        for rank, failure in result["failures"]
    )
    return ProcessTable(job.name, size, marked(sorted(rows)), failures + problems)


def _cpu_seconds(pid: int) -> float:
    """Read a process's CPU clock, which is far finer than the ticks in ``/proc``."""
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid(3) gives
    return 0.0


def host_processes(ranks: list[Rank], options: dict[str, Any]) -> dict[str, Any]:
    """The task of each host."""
    # The wall clock is read first and last, so that a delay never inflates a share.
    before = [(time.monotonic(), _cpu_seconds(pid)) for _, pid in ranks]
    time.sleep(options["interval"])
    load = float(procfs.read("/proc/loadavg").partition(b" ")[0] or 0)
    rows, failures = [], []
    for (rank, pid), (then, used) in zip(ranks, before, strict=True):
        cpu = (_cpu_seconds(pid) - used) / (time.monotonic() - then)
        now = procfs.Process(pid)
        if now.has_exited:
            failures.append((rank, EXITED))
            continue
        rows.append(
            RankProcess(
                rank,
                pid,
                now.state,
                round(cpu, 3),
                now.resident_bytes,
                now.virtual_bytes,
                now.core,
                now.threads,
                now.name,
                load,
                call=None,
            )
        )
    if options["calls"]:
        calls = _calls([row.pid for row in rows])
        for index, call in enumerate(calls):
            if isinstance(call, Failure):
                failures.append((rows[index].rank, call))
            else:
                rows[index] = rows[index]._replace(call=call)
    return {"rows": [row[:-2] for row in rows], "failures": failures}


def _calls(pids: list[int]) -> list[str | Failure | None]:
    finder = CallFinder()

    def call_of(process: ProcessSnapshot) -> str | Failure | None:
        if process.failure:
            return process.failure
        if call := finder.find(process.threads[0].frames):
            return call.name or UNNAMED_CALL
        return "" if process.threads[0].complete else None

    try:
        with Modules() as modules:
            return list(
                map(call_of, Snapshotter(modules).take(pids, all_threads=False))
            )
    except UnavailableError as error:
        return [Failure(error.cause, error.remedy)] * len(pids)


def marked(rows: list[RankProcess]) -> list[RankProcess]:
    """Mark the rows that differ much from the median, or from a clear majority."""
    if not rows:
        return rows
    cpu = sorted(row.cpu for row in rows)[len(rows) // 2]
    memory = sorted(row.memory for row in rows)[len(rows) // 2]
    states = Counter(row.state for row in rows)
    calls = Counter(row.call for row in rows)
    commonest_call = max(calls.values())

    def far(value: float, median: float, ratio: float, least: float) -> bool:
        low, high = sorted((value, median))
        return len(rows) > 2 and high > ratio * low and high - low > least

    def outliers(row: RankProcess) -> tuple[str, ...]:
        rare_call = 3 * calls[row.call] <= commonest_call and 2 * commonest_call > len(
            rows
        )
        tests = {
            "state": row.state not in "RS" and states[row.state] < len(rows),
            "cpu": far(row.cpu, cpu, 2, _LEAST_CPU_GAP),
            "memory": far(row.memory, memory, 1.5, _LEAST_MEMORY_GAP),
            "call": row.call is not None and rare_call,
        }
        return tuple(name for name, is_far in tests.items() if is_far)

    return [row._replace(outliers=outliers(row)) for row in rows]
