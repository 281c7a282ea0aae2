"""Keep an eye on a job that ``rankscope run`` has started, and end it if it deadlocks.

While calls keep returning, this only reads a counter of each rank. It looks closer
when some rank has stood still for the time that the user allows.
"""

import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from rankscope.errors import RankscopeError
from rankscope.live.hosts import gather
from rankscope.live.jobs import Job, find_job, still_running, visible_processes
from rankscope.live.launchers import SLURM
from rankscope.live.signals import signal_ranks
from rankscope.live.why.diagnosis import diagnose
from rankscope.live.why.model import Diagnosis
from rankscope.live.why.states import host_progress
from rankscope.record.launch import RunningJob

_GRACE = 5.0  # seconds for a launcher to clean up
_SHORTEST_TICK = 0.1


class Stall(NamedTuple):
    job: Job
    diagnosis: Diagnosis
    seconds: float
    """For how long the last of its ranks to stop has stood still."""

    @property
    def is_fatal(self) -> bool:
        return self.diagnosis.verdict.kind == "deadlock" and self.diagnosis.is_exact


class _Clock:
    """Since when each rank has stood still."""

    def __init__(self) -> None:
        self._since: dict[tuple[str, int, int], float] = {}

    def longer_than(self, job: Job, seconds: float) -> dict[int, float]:
        answers, now = gather(job, host_progress).answers, time.monotonic()
        keys = (
            (job.key, rank, progress)
            for answer in answers
            for rank, progress in zip(answer.ranks, answer.result, strict=True)
        )
        self._since = {key: self._since.get(key, now) for key in keys}
        return {
            key[1]: since
            for key, since in self._since.items()
            if now - since >= seconds
        }


def stalls(running: RunningJob, seconds: float) -> Iterator[Stall]:
    """Yield a diagnosis whenever ranks stand still for so long, until the job ends.

    One stall is looked at ever more rarely. A deadlock is yielded only once all its
    ranks have stood still for that long.
    """
    clock, pause, due = _Clock(), seconds, 0.0
    known: dict[int, float] = {}
    while running.wait(max(seconds / 2, _SHORTEST_TICK)) is None:
        try:
            job = find_job(running.pid)
            stalled = clock.longer_than(job, seconds)
            if not stalled or (stalled == known and time.monotonic() < due):
                continue
            diagnosis = diagnose(job)
        except RankscopeError:
            continue  # It has not started, or is ending.
        pause = 2 * pause if stalled == known else seconds
        known, due = stalled, time.monotonic() + pause
        if all(rank in stalled for rank in diagnosis.verdict.stuck):
            yield Stall(job, diagnosis, time.monotonic() - max(stalled.values()))


def thinned(found: Iterable[Stall]) -> Iterator[Stall]:
    """Yield ever fewer, lest they fill a log, but any that is by far the longest."""
    longest = 0.0
    for count, stall in enumerate(found, 1):
        if stall.is_fatal or count.bit_count() == 1 or stall.seconds >= 2 * longest:
            longest = max(longest, stall.seconds)
            yield stall


def end_job(running: RunningJob, job: Job) -> None:
    """Ask the launcher to end a job, and then kill whatever is left of it."""
    family = visible_processes().descendants(running.pid)
    running.send_signal(signal.SIGTERM)
    for process in family:  # The command may be a script around the launcher.
        if process.pid == job.root or (
            process.name == "srun" and job.launcher == SLURM
        ):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE
    while (left := still_running(job)) and time.monotonic() < deadline:
        time.sleep(_SHORTEST_TICK)
    if left:
        with suppress(RankscopeError):
            signal_ranks(left, signal.SIGKILL)
    if running.wait(_GRACE) is None:
        running.send_signal(signal.SIGKILL)
