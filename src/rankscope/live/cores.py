"""Show where every rank of a crashed job was, from its core files."""

import os
import signal
from collections.abc import Sequence

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import Modules
from rankscope.binary.core import Core
from rankscope.binary.unwind import Unwinder
from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.live import launchers, python_frames
from rankscope.live.classify import Classifier, StackOptions
from rankscope.live.model import Stacks
from rankscope.live.problems import Failure, Problem
from rankscope.live.procfs import Environment
from rankscope.live.signals import signal_name
from rankscope.live.snapshot import ProcessSnapshot, ThreadSnapshot
from rankscope.live.stacks import assemble
from rankscope.ranks import RankSet

_TRUNCATED = Failure(
    "the core file is truncated", "Dump it again with 'ulimit -c unlimited', and room."
)
_STOPS = (0, signal.SIGSTOP, signal.SIGTRAP)


def core_stacks(
    paths: Sequence[StrPath],
    options: StackOptions | None = None,
    executable: StrPath | None = None,
) -> Stacks:
    """Return the merged stacks of core files. ``executable`` is a moved program.

    A core's rank is the one among its variables. Cores that have none are numbered in
    the order given, after the others. An unreadable one is named in ``problems``.
    """
    options = options or StackOptions()
    if executable:
        os.stat(executable)
    numbered, size, problems = _number(list(dict.fromkeys(os.fspath(x) for x in paths)))
    with Modules() as modules:
        classifier = Classifier(options)
        for rank, path in numbered.items():
            with Core(path, modules, executable) as core:
                process, python = _snapshot(core), None
                if python_frames.runs_python(process):
                    python = python_frames.of_core(
                        path, core.executable, options.variables
                    )
                classifier.add(rank, process, python)
                for failure in _remarks(core, process):
                    classifier.tree.note(rank, failure)
        tree = classifier.tree.to_json()
    if absent := RankSet.world(size) - RankSet(numbered):
        problems.append(Problem(absent, (), "no core file"))
    return assemble("cores", size, [("", tree)], problems)


def _number(paths: list[str]) -> tuple[dict[int, str], int, list[Problem]]:
    """Return the path of each rank, the job's size, and the files that are no use."""
    numbered: dict[int, str] = {}
    size, nameless, errors = 0, [], []
    for path in paths:
        try:
            with Core(path, Modules()) as core:
                found = launchers.rank_and_size(Environment(core.initial_strings()))
        except InputError as error:
            errors.append(error)
            continue
        if found is None:
            nameless.append(path)
        elif numbered.setdefault(found[0], path) != path:
            cause = f"{numbered[found[0]]} and {path} are both of rank {found[0]}"
            raise InputError(cause, "Give the core files of one run.")
        size = max(size, found[1], found[0] + 1) if found else size
    if not numbered and not nameless:
        raise errors[0] if errors else InputError("no core file was given")
    problems = [
        Problem(RankSet(), (), f"{x.where}: {x.cause}", x.remedy) for x in errors
    ]
    if nameless and (numbered or len(nameless) > 1):
        ranks = RankSet(range(size, size + len(nameless)))
        cause = "numbered in the order given, as their core files name no rank"
        problems.append(Problem(ranks, (), cause))
    numbered |= dict(enumerate(nameless, size))
    return numbered, size + len(nameless), problems


def _snapshot(core: Core) -> ProcessSnapshot:
    unwinder, threads = Unwinder(core), []
    for _, tid, registers in sorted(
        core.threads, key=lambda x: (x.tid != core.pid, x.tid)
    ):
        at = 8 * abi.PTRACE_LAYOUT[abi.STACK_POINTER]
        start = int.from_bytes(registers[at : at + 8], "little")
        stack = core.read(start, 1 << 20)
        frames, complete = unwinder.frames(registers, stack, start, core.read_anywhere)
        threads.append(ThreadSnapshot(tid, frames, complete, core.read_anywhere))
    return ProcessSnapshot(core.pid, core, threads)


def _remarks(core: Core, process: ProcessSnapshot) -> list[Failure]:
    remarks = [_TRUNCATED] if core.is_truncated else []
    if core.signal not in _STOPS:
        remarks.append(Failure(f"ended by {signal_name(core.signal)}"))
    modules = {x.site.module for thread in process.threads for x in thread.frames}
    for path in sorted(x.path for x in modules if x and not x.elf):
        cause = f"{path} is gone or is another build, so its frames are unknown"
        remarks.append(
            Failure(cause, "Restore it or, if it is the program, give --exe.")
        )
    return remarks
