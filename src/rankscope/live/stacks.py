"""Show where every rank of a running job is.

stacks = job_stacks(find_job())
for each in stacks.classes:
    print(each.ranks, [frame.function for frame in each.frames])
"""

import time
from collections.abc import Iterable
from typing import Any

from rankscope.binary.address_space import Modules
from rankscope.live import TIMEOUT, python_frames
from rankscope.live.classify import Classifier, StackOptions
from rankscope.live.host_tree import merge_hosts
from rankscope.live.hosts import gather
from rankscope.live.jobs import Job, Rank
from rankscope.live.model import MAIN_THREAD, MOVING, STUCK, Stacks
from rankscope.live.mpi_calls import CallFinder
from rankscope.live.problems import Failure, Problem, as_error
from rankscope.live.python_frames import PythonStacks
from rankscope.live.snapshot import ProcessSnapshot, Snapshotter
from rankscope.ranks import RankSet
lazy from rankscope.live import motion

__all__ = ["StackOptions", "assemble", "host_stacks", "job_stacks"]

_STOPPED = Failure(
    "stopped by a signal, and left so", "'rankscope signal CONT' resumes."
)
_PYTHON_ATTEMPTS = 3


def job_stacks(
    job: Job,
    options: StackOptions | None = None,
    ranks: RankSet | None = None,
    timeout: float = TIMEOUT,
) -> Stacks:
    """Return the merged stacks of all ranks, or of those given.

    Ranks and hosts that cannot be read are named in ``problems``. If that is all of
    them, this raises ``RankscopeError``.
    """
    options = options or StackOptions()
    timeout += (options.samples - 1) * options.interval
    size, answers, problems = gather(job, host_stacks, list(options), ranks, timeout)
    trees = ((answer.host, answer.result) for answer in answers)
    return assemble(job.name, size, trees, problems)._replace(samples=options.samples)


def assemble(
    name: str,
    size: int,
    trees: Iterable[tuple[str, dict[str, Any]]],
    problems: list[Problem],
) -> Stacks:
    """Merge the trees of named hosts."""
    classes, failures = merge_hosts(trees)
    if not classes:
        raise as_error(failures + problems)
    main = [each for each in classes if each.thread == MAIN_THREAD]
    others = [each for each in classes if each.thread != MAIN_THREAD]
    return Stacks(name, size, main, others, failures + problems)


def host_stacks(ranks: list[Rank], fields: list[Any]) -> dict[str, Any]:
    """The task of each host: return its tree, given the fields of ``StackOptions``."""
    options = StackOptions(*fields)
    pids = [each.pid for each in ranks]
    with Modules() as modules:
        snapshotter, classifier = Snapshotter(modules), Classifier(options)
        processes, motions = _sample(
            snapshotter, classifier.describer.calls, pids, options
        )
        for (rank, _), process in zip(ranks, processes, strict=True):
            if any(thread.was_stopped for thread in process.threads):
                classifier.tree.note(rank, _STOPPED)
            python = None
            if python_frames.runs_python(process):
                process, python = _with_python(
                    snapshotter, classifier.describer.calls, process, options
                )
            classifier.add(rank, process, python, motions)
        return classifier.tree.to_json()


def _sample(
    snapshotter: Snapshotter, calls: CallFinder, pids: list[int], options: StackOptions
) -> tuple[list[ProcessSnapshot], dict[int, str]]:
    """Return the last sample, and by thread id whether the samples differed."""
    seen: dict[int, list[int]] = {}
    for index in range(options.samples):
        if index:
            time.sleep(options.interval)
        processes = snapshotter.take(pids)
        for process in processes if options.samples > 1 else ():
            for thread in process.threads:
                seen.setdefault(thread.tid, []).append(
                    motion.fingerprint(thread, calls)
                )
    return processes, {
        tid: STUCK if len(set(prints)) == 1 else MOVING
        for tid, prints in seen.items()
        if len(prints) > 1
    }


def _with_python(
    snapshotter: Snapshotter,
    calls: CallFinder,
    process: ProcessSnapshot,
    options: StackOptions,
) -> tuple[ProcessSnapshot, PythonStacks | Failure]:
    """Read Python's frames between two snapshots that agree, so that they fit."""

    def outlines(snapshot: ProcessSnapshot) -> dict[int, list[int]]:
        return {x.tid: motion.outline(x, calls) for x in snapshot.threads}

    for _ in range(_PYTHON_ATTEMPTS):
        before = outlines(process)
        python = python_frames.of_process(process.pid, options.variables)
        [process] = snapshotter.take([process.pid])
        after = outlines(process)
        if python == python_frames.NOT_INSTALLED:
            break
        if not isinstance(python, Failure) and all(
            before.get(tid) == after.get(tid) for tid in python
        ):
            break
    else:
        # A thread that never rests shows its Python frames alone, which are true.
        threads = [
            each._replace(frames=[])
            if not isinstance(python, Failure)
            and python.get(each.tid)
            and before.get(each.tid) != after[each.tid]
            else each
            for each in process.threads
        ]
        process = process._replace(threads=threads)
    return process, python
