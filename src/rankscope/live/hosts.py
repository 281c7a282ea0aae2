"""Run a task beside a job's ranks on every host, and gather what it returns.

A task is a module-level function of rankscope, ``task(ranks, options)``. It gets the
``Rank`` s of one host, and both its options and its result must be fit for JSON::

    gathered = gather(find_job(pid), count_threads, {"verbose": True})
    for host, ranks, result in gathered.answers: ...

If all the ranks are here, it is simply called. Otherwise each host runs it in a
short-lived agent, started by ``srun --overlap`` or ssh; nothing listens or stays.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from rankscope.errors import InputError, RankscopeError
from rankscope.live import TIMEOUT
from rankscope.live.jobs import Job, Rank
from rankscope.live.problems import Failure, Problem, as_error, grouped
from rankscope.ranks import RankSet
lazy from rankscope.live.remote import reach

type Task = Callable[[list[Rank], Any], Any]

_ABSENT = Failure(
    "not found",
    "They have exited, have not started, or run on a host that is not known here.\n"
    "To see all hosts, run this where the launcher runs, or list them with --hosts.",
)
_UNREACHED = Failure("not found, as their hosts did not answer")


class Answer(NamedTuple):
    host: str
    ranks: list[int]
    result: Any


class Gathered(NamedTuple):
    size: int
    answers: list[Answer]
    problems: list[Problem]
    """The hosts that did not answer, and the ranks that no host has."""


def gather(
    job: Job,
    task: Task,
    options: Any = None,
    ranks: RankSet | None = None,
    timeout: float = TIMEOUT,
) -> Gathered:
    """Run ``task`` for all ranks, or those given. Other hosts get ``timeout`` seconds.

    Raises ``RankscopeError`` if none of the ranks is reached.
    """
    _check_range(ranks, job.size)
    here = [each for each in job.ranks if ranks is None or each.rank in ranks]
    failures: dict[str, Failure] = {}
    size = job.size
    if here and len(here) == (job.size if ranks is None else len(ranks)):
        answers = [run_here(task, here, options)]
    else:
        size, answers, failures = reach(job, task, options, ranks, timeout)
        _check_range(ranks, size)
    seen = RankSet([rank for answer in answers for rank in answer.ranks])
    size = size or seen.bits.bit_length()
    absent = (RankSet.world(size) if ranks is None else ranks) - seen
    problems = []
    if absent or not size:
        problems = grouped((host, (), failure) for host, failure in failures.items())
        if absent or not problems:
            problems.append(Problem(absent, (), *(_UNREACHED if failures else _ABSENT)))
    if not seen:
        raise as_error(problems).at(f"job {job.name}")
    return Gathered(size, sorted(answers, key=lambda each: each.ranks[0]), problems)


def sized(job: Job, timeout: float = TIMEOUT) -> Job:
    """Return a job with its size, asking other hosts if only its launcher is here."""
    if job.size or job.ranks or not job.root:
        return job
    try:
        return job._replace(size=gather(job, do_nothing, timeout=timeout).size)
    except RankscopeError:
        return job


def do_nothing(ranks: list[Rank], options: None) -> None:
    """The task that only finds the ranks."""


def run_here(task: Task, ranks: list[Rank], options: Any) -> Answer:
    numbers = [each.rank for each in ranks]
    return Answer(os.uname().nodename, numbers, task(ranks, options))


def _check_range(ranks: RankSet | None, size: int) -> None:
    if ranks is not None and not ranks:
        raise InputError(
            "the set of ranks is empty", "Write a set of ranks like 0-3,8."
        )
    if ranks and size and (beyond := ranks - RankSet.world(size)):
        remedy = f"Its ranks are {RankSet.world(size)}."
        raise InputError(f"the job has no {beyond.phrase()}", remedy)
