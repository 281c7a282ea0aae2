"""Whatever is recovered of a call's arguments is what the program passed."""

import random

import pytest
from mpi_jobs import Job, build
from support import require_program
from why.random_callers import ARGUMENTS, STOP, random_program

from rankscope.binary.address_space import Modules
from rankscope.binary.arguments import CallChain, Code
from rankscope.binary.terms import signed
from rankscope.live.snapshot import Snapshotter

THREADS = 24


def recovered_and_passed(folder, seed, compiler, *flags, keeps=False):
    (folder / "callers.c").write_text(random_program(random.Random(seed), THREADS))
    (folder / "stop.c").write_text(STOP)
    stop = build("gcc", folder / "stop.c", "-c", "-O2", f"-DKEEPS={keeps:d}")
    program = build(compiler, folder / "callers.c", stop, "-w", "-fwrapv", *flags)
    with Job([program]) as job, Modules() as modules:
        job.wait_for("ready", THREADS)
        rows = [list(map(int, line.split()[:-1])) for line in job.output.splitlines()]
        passed = {tid: values for tid, *values in rows}
        [process] = Snapshotter(modules).take([job.pid])
        code = Code()
        for thread in process.threads[1:]:
            chain = CallChain(code, process.space, thread.frames, thread.read)
            callers = range(1, len(thread.frames))
            found = (chain.arguments(index, "stop".__eq__) for index in callers)
            arguments = next(filter(None, found), None)
            for index in range(ARGUMENTS):
                value = arguments.get(index, 4) if arguments else None
                yield value and signed(value, 4), passed[thread.tid][index]


@pytest.mark.parametrize(
    ("seed", "compiler", "flags"),
    [
        (1, "gcc", "-O0"),
        (2, "gcc", "-O2"),
        (3, "gcc", "-Os -fno-pie -no-pie -fno-omit-frame-pointer"),
        (4, "clang", "-O0"),
        (5, "clang", "-O2"),
    ],
)
def test_callers_give_many_values_and_no_wrong_one(tmp_path, seed, compiler, flags):
    compiler = require_program(compiler, compiler)
    pairs = list(recovered_and_passed(tmp_path, seed, compiler, *flags.split()))
    known = [(found, passed) for found, passed in pairs if found is not None]
    assert [pair for pair in known if pair[0] != pair[1]] == []
    assert len(pairs) == THREADS * ARGUMENTS
    assert len(known) > 0.4 * len(pairs)


def test_a_callee_that_keeps_its_arguments_gives_them_all(tmp_path):
    pairs = list(recovered_and_passed(tmp_path, 6, "gcc", "-O2", keeps=True))
    assert len(pairs) == THREADS * ARGUMENTS
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
