"""Core files, from gcore and from the kernel; and agreement with other unwinders."""

import os
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from live.helper import (
    PINGPONG,
    SOURCES,
    functions,
    hung_pingpong,
    settled,
    shapes,
    wait_for_state,
)
from mpi_jobs import MPICH, OPENMPI, PROGRAMS, wait_until
from support import rankscope, rankscope_json, require, require_program

from rankscope.binary.address_space import AddressSpace, Mapping, Modules
from rankscope.binary.unwind import Site
from rankscope.errors import RankscopeError
from rankscope.live.cores import core_stacks
from rankscope.live.snapshot import Snapshotter


def gcore(folder, *pids):
    command = [require_program("gcore", "gdb"), "-o", folder / "core", *map(str, pids)]
    subprocess.run(command, check=True, capture_output=True)
    return [folder / f"core.{pid}" for pid in pids]


@pytest.fixture(scope="module")
def dumped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cores")
    program = shutil.copy(MPICH.compile(PROGRAMS / "pingpong_barrier.c"), folder)
    with MPICH.launch(program, ranks=3) as job:
        live = hung_pingpong(job.pid, 3)
        pids = job.rank_pids()
        cores = gcore(folder, pids[2], pids[0], pids[1])
    yield live, cores, Path(program)
    shutil.rmtree(folder)


def test_cores_give_the_tree_of_the_live_job(dumped):
    live, cores, _ = dumped
    document = rankscope_json("stacks", "--args", "--core", *cores)
    assert (document["size"], document["problems"]) == (3, [])
    assert document["classes"] == live["classes"]


def test_absent_and_unreadable_cores_are_named(dumped):
    _, cores, program = dumped
    done = rankscope("stacks", "--core", cores[0], program)
    assert "[2] (1 processes)" in done.stdout
    assert "ranks 0-1: no core file" in done.stderr
    assert f"{program}: not a core file" in done.stderr
    assert "not a core file" in rankscope("stacks", "--core", program, status=1).stderr


def test_a_rebuilt_program_lends_no_names(dumped):
    _, cores, program = dumped
    moved = program.rename(program.with_name("moved"))
    try:
        shutil.copy(MPICH.compile(PROGRAMS / "recv_cycle.c"), program)
        document = rankscope_json("stacks", "--core", cores[1])
        assert functions(document) == {"0": [None, "MPI_Recv"]}
        assert "is another build" in document["problems"][0]["cause"]
        flags = "--core-stack", f"--core={cores[1]}", f"--exe={moved}", "-Othread-id=1"
        done = rankscope("padb", *flags)
        assert re.findall(r"(\w+)\(\) at", done.stdout) == PINGPONG["0"]
    finally:
        moved.replace(program)


def test_python_frames_in_a_core(tmp_path):
    expected = {"0": ["<module>", "step", "__init__", "receive", "MPI_Recv"]}
    with OPENMPI.launch(OPENMPI.python, SOURCES / "hang.py", ranks=2) as job:
        settled(job.pid, expected, "-r", 0)
        [core] = gcore(tmp_path, job.rank_pids()[0])
    assert functions(rankscope_json("stacks", "--core", core)) == expected
    core.unlink()


@pytest.fixture
def crashed(tmp_path):
    """The kernel's core of a rank whose recursion has run out of stack."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    require(pattern.startswith("core"), "needs the kernel to write cores where it runs")
    script = 'ulimit -c unlimited -s 512; exec "$0" deep 10000000'
    env = os.environ | {"PMI_RANK": "1", "PMI_SIZE": "2"}
    done = subprocess.run(["bash", "-c", script, shapes()], cwd=tmp_path, env=env)
    assert done.returncode == -signal.SIGSEGV
    return next(tmp_path.glob("core*"))


def test_a_core_from_the_kernel(crashed):
    done = rankscope("stacks", "--core", crashed)
    assert re.search(
        r"main.*\n.*\n.*odd.*\[these 2 frames [\d,]{5,} times\]", done.stdout
    )
    assert "rank 1: ended by SIGSEGV" in done.stderr


def test_damaged_cores_give_an_answer_or_a_clear_error(crashed):
    whole, rng = crashed.read_bytes(), random.Random(1)
    crashed.write_bytes(whole[: len(whole) // 2])
    assert "truncated" in rankscope("stacks", "--core", crashed).stderr
    outcomes = set()
    for _ in range(60):
        data = bytearray(whole[: rng.choice([len(whole), 8000, rng.randrange(8000)])])
        for _ in range(20):
            data[rng.randrange(min(len(data), 4000))] = rng.randrange(256)
        crashed.write_bytes(data)
        try:
            outcomes.add(bool(core_stacks([crashed]).classes))
        except RankscopeError:
            outcomes.add(False)
    assert outcomes == {True, False}


MELT = """
lattice fcc 0.8442
region box block 0 8 0 8 0 8
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 1
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
dump 1 all atom 20 dump.*
run 40
"""


def test_frames_agree_with_eu_stack_and_gdb_on_lammps(tmp_path):
    lammps, gdb = require_program("lmp", "lammps"), require_program("gdb", "gdb")
    eu_stack = require_program("eu-stack", "elfutils")
    (tmp_path / "in").write_text(MELT)
    os.mkfifo(tmp_path / "dump.20")  # Nobody reads it, so the run hangs at that step.
    command = [lammps, "-in", "in", "-log", "none"]

    def hangs():
        found = functions(rankscope_json("stacks", job.pid)).values()
        dumping = {"LAMMPS_NS::Verlet::run", "LAMMPS_NS::Dump::write"}
        ends = [names[-1] for names in found if dumping <= set(names)]
        return len(ends) == 2 and "open" in ends[0] and ends[1] == "MPI_Allreduce"

    with OPENMPI.launch(*command, ranks=2, cwd=tmp_path, ready=None) as job:
        wait_until((tmp_path / "dump.0").exists, "the run begins")
        wait_until(hangs, "both ranks wait for the dump")
        pids = job.rank_pids()
        rankscope("signal", "STOP", job.pid)
        for rank, pid in pids.items():
            for tid in os.listdir(f"/proc/{pid}/task"):
                wait_for_state(int(tid), "T")
            with Modules() as modules:
                [process] = Snapshotter(modules).take([pid])
            ours = {x.tid: [frame.pc for frame in x.frames] for x in process.threads}
            listing = subprocess.check_output([eu_stack, "-p", str(pid)], text=True)
            blocks = [block.partition(":") for block in listing.split("TID ")[1:]]
            assert ours == {int(tid): addresses(text) for tid, _, text in blocks}

            settings = "set print frame-info location-and-address"
            ask = [gdb, "-batch", "-nx", "-p", str(pid), "-ex", settings, "-ex", "bt"]
            trace = subprocess.run(ask, capture_output=True, text=True).stdout
            theirs = list(dict.fromkeys(addresses(trace)))
            assert [x for x in theirs if x in ours[pid]][:-1] == ours[pid][
                : len(theirs) - 1
            ]
            names = functions(rankscope_json("stacks", job.pid, "-r", rank))[str(rank)]
            in_lammps = [name for name in names if name and "LAMMPS_NS" in name]
            # Only numbered lines: on attaching, gdb prints the innermost frame too.
            named = re.findall(r"^#.* in (LAMMPS_NS[^(]*)\(", trace, re.M)
            assert in_lammps == named[::-1]


def addresses(backtrace):
    return [int(x, 16) for x in re.findall(r"^#\d+ +(0x[0-9a-f]+)", backtrace, re.M)]


def test_a_mapping_from_beyond_any_file_gives_an_address_of_64_bits():
    mapping = Mapping(0x1000, 0x2000, 1 << 70, str(shapes()), (0, 0))
    with Modules() as modules:
        found = AddressSpace(modules, [mapping]).locate(0x1234)
        assert Site(0x1234, found).link_address == 0x234
