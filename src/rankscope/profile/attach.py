"""Sample a job that is already running, for a few seconds, on all its hosts."""

import os
import select
import time
from contextlib import suppress
from typing import Any

from rankscope.errors import UsageError
from rankscope.live import TIMEOUT, hosts, procfs
from rankscope.live.jobs import Job, Rank
from rankscope.live.problems import Failure, as_error, grouped
from rankscope.profile.attribution import attribute
from rankscope.profile.capture import DEFAULT_RATE, DEFAULT_SECONDS, Capture
from rankscope.profile.sampler import Sampler, check_settings, open_sampler
from rankscope.profile.storage import from_json, to_json
from rankscope.ranks import RankSet

_LONGEST = 24 * 3600


def sample_job(
    job: Job,
    seconds: float = DEFAULT_SECONDS,
    rate: float = DEFAULT_RATE,
    method: str | None = None,
    ranks: RankSet | None = None,
    timeout: float = TIMEOUT,
) -> Capture:
    """Return the samples of all ranks, or those given, with their children.

    Other hosts get ``timeout`` seconds beyond ``seconds``. Ranks that cannot be sampled
    are named in the warnings, and if that is all of them, in a ``RankscopeError``.
    """
    check_settings(rate, method)
    if not 0 < seconds <= _LONGEST:
        remedy = "Choose a time of up to a day, such as 5s."
        raise UsageError(f"cannot sample for {seconds:g} seconds", remedy)
    options = {"seconds": seconds, "rate": rate, "method": method}
    gathered = hosts.gather(job, sample_here, options, ranks, seconds + timeout)
    capture = Capture(rate)
    capture.command = job.command
    failures = []
    for host, _, result in gathered.answers:
        capture.merge(from_json(result["capture"]))
        failures += [(host, [x], Failure(*why)) for x, why in result["failures"]]
    problems = gathered.problems + grouped(failures)
    if not capture.counts:
        raise as_error(problems).at(f"job {job.name}")
    for problem in problems:
        capture.warn(str(problem))
    return capture


def sample_here(ranks: list[Rank], options: dict[str, Any]) -> dict[str, Any]:
    """The task that each host runs."""
    failures = []
    with open_sampler(options["rate"], options["method"]) as sampler:
        processes = procfs.Processes()
        for rank, pid in ranks:
            try:
                sampler.attach(pid, rank)
            except OSError as error:
                remedy = "Run this as the job's owner, or choose fewer ranks with -r."
                failures.append((rank, (f"cannot sample: {error.strerror}", remedy)))
                continue
            for child in processes.descendants(pid):
                if child.pid != os.getpid() and not sampler.covers(child.pid):
                    with suppress(OSError):
                        sampler.attach(child.pid, rank)
        with suppress(KeyboardInterrupt):  # Ctrl-C means "that is enough".
            _sample(sampler, [rank.pid for rank in ranks], options["seconds"])
        sampler.stop()
        capture = sampler.summary()
        attribute(capture, sampler.open_files())
    return {"capture": to_json(capture), "failures": failures}


def _sample(sampler: Sampler, pids: list[int], seconds: float) -> None:
    poller = select.poll()
    for descriptor in sampler.descriptors:
        poller.register(descriptor, select.POLLIN)
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and any(map(sampler.covers, pids)):
        poller.poll(min(sampler.interval, left) * 1000)
        sampler.collect()
