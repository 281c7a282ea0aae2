"""Real MPI jobs give the classes that their sources state."""

import os
import signal
import subprocess

import pytest
from live.helper import PINGPONG, SOURCES, functions, hung_pingpong, settled
from mpi_jobs import (
    ALL_MPIS,
    MPICH,
    MPICH_WHEEL,
    OPENMPI,
    PROGRAMS,
    each_debian_mpi,
    each_mpi,
    wait_until,
)
from support import COMMAND, ROOT, rankscope, rankscope_json, require_program

from rankscope.libc import checked, libc

FIELD = "grid::Field<{}>::exchange".format
STATED = {
    "pingpong_barrier.c": (5, PINGPONG | {"2-4": ["main", "MPI_Barrier"]}),
    "recv_cycle.c": (3, {"0-2": ["main", "shift_ring", "MPI_Recv"]}),
    "collective_mismatch.c": (
        8,
        {
            "0-4,6-7": ["main", "global_residual", "MPI_Allreduce"],
            "5": ["main", "fetch_settings", "MPI_Bcast"],
        },
    ),
    "inline_templates.cpp": (
        4,
        {
            "0,2": [
                "main",
                FIELD("double, 2"),
                "grid::Channel<double>::push",
                "MPI_Ssend",
            ],
            "1,3": [
                "main",
                FIELD("float, 3"),
                "grid::Channel<float>::push",
                "MPI_Ssend",
            ],
        },
    ),
}


@each_mpi
@pytest.mark.parametrize("source", STATED)
def test_stated_classes(mpi, source):
    ranks, expected = STATED[source]
    with mpi.launch(mpi.compile(PROGRAMS / source), ranks=ranks) as job:
        document = settled(job.pid, expected)
    assert (document["size"], document["problems"]) == (ranks, [])
    assert document["threads"]
    assert all(each["idle"] for each in document["threads"])
    for frame in (x for each in document["classes"] for x in each["frames"][:-1]):
        assert frame["file"] == str(PROGRAMS / source)
        assert frame["inlined"] == frame["function"].endswith("::push")


@each_debian_mpi
@pytest.mark.parametrize("flags", [("-O2", "-fno-inline"), ("-O2",)], ids="".join)
def test_fortran(mpi, flags):
    program = mpi.compile(PROGRAMS / "fortran_halo.f90", "-g", *flags)
    with mpi.launch(program, ranks=4) as job:
        expected = {
            "0": ["heat", "halo::read_edge", "MPI_Recv"],
            "1-3": ["heat", "halo::total_energy", "MPI_Allreduce"],
        }
        document = settled(job.pid, expected)
    assert [x["line"] for x in document["classes"][0]["frames"]] == [52, 16, None]


@each_mpi
def test_a_spinning_rank_moves_and_the_others_are_stuck(mpi):
    def arrived():
        options = "--samples", 3, "--interval", 0.03
        document = rankscope_json("stacks", job.pid, *options)
        motions = {each["ranks"]: each["motion"] for each in document["classes"]}
        found = functions(document)
        return (
            motions == {"0-1,3": "stuck", "2": "moving"}
            and found["0-1,3"] == ["main", "agree_on_step", "MPI_Allreduce"]
            and found["2"] in (["main", "converge"], ["main", "converge", "relax"])
        )

    with mpi.launch(mpi.compile(PROGRAMS / "spinning_rank.c"), ranks=4) as job:
        assert wait_until(arrived, "three ranks wait and one computes")


@each_mpi
def test_calls_that_hide_or_lead_back_to_the_user(mpi):
    expected = {
        "0": ["main", "wait_by_tail_call", "MPI_Waitall"],
        "1": ["main", "MPI_Send", "on_error", "stuck", "pause"],
        "2": ["main", "MPI_Probe"],
        "3": ["main", "MPI_Barrier"],
        "4-5": ["main", "MPI_Finalize"],
    }
    with mpi.launch(mpi.compile(SOURCES / "call_shapes.c"), ranks=6) as job:
        document = settled(job.pid, expected)
        assert document["classes"][0]["frames"][1]["line"] == 12
        pid = job.rank_pids()[2]
        checked(libc.tgkill(pid, pid, signal.SIGUSR1))  # kill may pick another thread
        handler = ["<signal handler called>", "on_signal", "stuck", "pause"]
        settled(job.pid, {"2": expected["2"] + handler}, "-r", 2)


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", "-fno-plt"), ("-O2", "-no-pie")])
def test_ways_of_building(flags):
    program = OPENMPI.compile(PROGRAMS / "pingpong_barrier.c", "-g", *flags)
    with OPENMPI.launch(program, ranks=3) as job:
        settled(job.pid, PINGPONG | {"2": ["main", "MPI_Barrier"]})


def test_a_stripped_program_shows_offsets_that_addr2line_confirms(tmp_path):
    program, stripped = MPICH.compile(PROGRAMS / "recv_cycle.c"), tmp_path / "bare"
    subprocess.run(["strip", program, "-o", stripped], check=True)
    with MPICH.launch(stripped, ranks=2) as job:
        document = settled(job.pid, {"0-1": [None, None, "MPI_Recv"]})
        text = rankscope("stacks", job.pid).stdout
    offsets = [hex(x["offset"]) for x in document["classes"][0]["frames"][:2]]
    names = subprocess.check_output(["addr2line", "-fe", program, *offsets], text=True)
    assert names.split()[::2] == ["main", "shift_ring"]
    assert f"  bare+{offsets[1]}() at ?:?\n" in text


@pytest.mark.parametrize("mpi", [ALL_MPIS[0], ALL_MPIS[3]], ids=repr)
def test_python_frames(mpi):
    def computes():
        busy = functions(rankscope_json("stacks", job.pid, "-r", 1))["1"]
        return busy[:3] == ["<module>", "step", "compute"]

    with mpi.launch(mpi.python, SOURCES / "hang.py", ranks=4) as job:
        expected = {
            "0": ["<module>", "step", "__init__", "receive", "MPI_Recv"],
            "2-3": ["<module>", "step", "MPI_Barrier"],
        }
        document = settled(job.pid, expected, "-r", "0,2-3", "--args")
        assert wait_until(computes, "rank 1 is seen to compute")
    receive = document["classes"][0]["frames"][3]
    assert (receive["file"], receive["line"]) == (str(SOURCES / "hang.py"), 11)
    assert receive["arguments"][0]["values"] == [{"value": "5", "ranks": "0"}]


@pytest.fixture(scope="module")
def pingpong():
    program = OPENMPI.compile(PROGRAMS / "pingpong_barrier.c")
    with OPENMPI.launch(program, ranks=6) as job:
        hung_pingpong(job.pid, 6)
        yield job


TREE = """\
-----------------
[0-1] (2 processes)
-----------------
main() at pingpong_barrier.c:57
  -----------------
  [0] (1 processes)
  -----------------
  run_pair() at pingpong_barrier.c:42
    ping() at pingpong_barrier.c:24
      MPI_Recv() at ?:?
  -----------------
  [1] (1 processes)
  -----------------
  run_pair() at pingpong_barrier.c:44
    pong() at pingpong_barrier.c:31
      MPI_Recv() at ?:?
-----------------
[2-5] (4 processes)
-----------------
main() at pingpong_barrier.c:58
  MPI_Barrier() at ?:?
"""


def test_the_classic_tree(pingpong):
    done = rankscope("stacks", pingpong.pid)
    folded = "\n12 idle helper threads of [0-5] folded (--all-threads shows them)\n"
    assert (done.stdout, done.stderr) == (TREE + folded, "")
    assert "epoll_wait()" in rankscope("stacks", pingpong.pid, "--all-threads").stdout


def test_merging_by_function(pingpong):
    text = rankscope("stacks", pingpong.pid, "--merge", "function").stdout
    assert text.count("main()") == text.count("run_pair()") == 1
    assert (
        "[0-5] (6 processes)\n-----------------\nmain() at pingpong_barrier.c:?" in text
    )


def test_full_stacks(pingpong):
    frames = functions(rankscope_json("stacks", pingpong.pid, "--full", "-r", 0))["0"]
    assert frames[0] == "_start"
    assert len(frames) > frames.index("MPI_Recv") + 1


def test_equal_values_merge(pingpong):
    text = rankscope("stacks", pingpong.pid, "--args", "--locals").stdout
    assert "int rank:\n            '0' [0]\n            '1' [1]\n" in text
    assert "int sum = '0' [0-1]\n" in text
    assert "int peer = '1' [0]\n            int round = '3' [0]\n" in text
    assert "'4' [4]\n            <1 more value>\n" in text


def test_a_saved_snapshot_shows_the_same(pingpong, tmp_path):
    path = tmp_path / "hang.json"
    shown = rankscope("stacks", pingpong.pid, "--args", "--save", path).stdout
    assert rankscope("stacks", "--load", path).stdout == shown
    assert functions(rankscope_json("stacks", "--load", path, "-r", "1-2")) == {
        "1": PINGPONG["1"],
        "2": ["main", "MPI_Barrier"],
    }


def test_folded_stacks_and_graphviz(pingpong, tmp_path):
    assert rankscope("stacks", pingpong.pid, "--format", "folded").stdout == (
        "main;run_pair;ping;MPI_Recv 1\n"
        "main;run_pair;pong;MPI_Recv 1\n"
        "main;MPI_Barrier 4\n"
    )
    rankscope("stacks", pingpong.pid, "--format", "dot", "-o", tmp_path / "tree.dot")
    dot = [require_program("dot", "graphviz"), "-Tplain", tmp_path / "tree.dot"]
    assert subprocess.check_output(dot, text=True).count("4: [2-5]") == 2


def test_colour_in_a_terminal(pingpong):
    ours, theirs = os.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    command = [COMMAND, "stacks", str(pingpong.pid), "-r", "2"]
    subprocess.run(command, stdout=theirs, env=env, check=True)
    assert b"\x1b[" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_ps(pingpong):
    rows = rankscope_json("ps", pingpong.pid, "--interval", 0.02)["ranks"]
    assert {row["rank"]: row["pid"] for row in rows} == pingpong.rank_pids()
    assert [row["call"] for row in rows] == ["MPI_Recv"] * 2 + ["MPI_Barrier"] * 4
    assert all(1e6 < row["memory"] < 1e9 and 0 <= row["cpu"] < 1.5 for row in rows)
    lines = rankscope("ps", pingpong.pid, "-r", "1-5").stdout.splitlines()
    assert lines[0].split()[:3] == ["RANK", "HOST", "PID"]
    assert [line.split()[-1] for line in lines[1:3]] == ["MPI_Recv*", "MPI_Barrier"]


def test_ranks_that_the_job_lacks(pingpong):
    done = rankscope("stacks", pingpong.pid, "-r", "5-7", status=1)
    assert "the job has no ranks 6-7\n  Its ranks are 0-5." in done.stderr


def test_padb_tree(pingpong):
    text = rankscope("padb", "-x", "-t", pingpong.pid).stdout
    assert text.startswith(
        f"Stack trace(s) for thread: 1\n{TREE}Stack trace(s) for thread: 2\n"
    )
    options = "-Othread-id=1,stack_shows_params=yes", "-xt", "-r", "[0-1]"
    text = rankscope("padb", *options, pingpong.pid).stdout
    assert "int peer = '0' [1]" in text
    assert "thread: 2" not in text


def test_padb_layouts(pingpong):
    def padb(*flags):
        return rankscope("padb", "-x", "-Othread-id=1", *flags, pingpong.pid).stdout

    rule, barrier = "-" * 16, "main() at pingpong_barrier.c:58\nMPI_Barrier() at ?:?\n"
    assert padb("-c").endswith(f"{rule}\n[2-5]\n{rule}\n{barrier}")
    assert padb("-C", "-r2", "-r4") == "".join(
        f"{rule}\n{x}\n{rule}\n{barrier}" for x in "24"
    )
    assert padb("-r3") == "3:main() at pingpong_barrier.c:58\n3:MPI_Barrier() at ?:?\n"
    assert padb("-r3", "--no-strip-below-main").startswith("3:_start()")


def test_padb_modes(pingpong):
    assert rankscope("padb", "--mpi-watch", pingpong.pid).stdout == "rrbbbb\n"
    header, first, *_ = rankscope(
        "padb", "--proc-summary", pingpong.pid
    ).stdout.splitlines()
    assert (
        " ".join(header.split())
        == "rank hostname pid vmsize vmrss S uptime %cpu lcore command"
    )
    assert first.split()[:3] == ["0", os.uname().nodename, str(pingpong.rank_pids()[0])]
    report = rankscope("padb", f"--full-report={pingpong.pid}").stdout
    assert f"full job report for job {pingpong.pid}" in report
    assert "int ball = '3' [0]" in report


def test_watch_ends_with_the_job():
    with MPICH.launch(MPICH.compile(PROGRAMS / "recv_cycle.c"), ranks=2) as job:
        settled(job.pid, {"0-1": ["main", "shift_ring", "MPI_Recv"]})
        command = [COMMAND, "stacks", str(job.pid), "--watch", "--interval", "0.05"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        watcher = subprocess.Popen(command, text=True, **pipes)
        trees = (line for line in watcher.stdout if "shift_ring" in line)
        assert next(trees) == next(trees)
    assert f"job {job.pid} has ended" in watcher.communicate()[1]
    assert watcher.returncode == 0


def test_the_demo():
    env = MPICH_WHEEL.environment()
    env["PATH"] = f"{MPICH_WHEEL.prefix / 'bin'}:{env['PATH']}"
    demo = [COMMAND.with_name("python"), ROOT / "examples" / "demo.py"]
    done = subprocess.run(demo, env=env, capture_output=True, text=True, check=True)
    assert "[2-5] (4 processes)" in done.stdout
    assert "exchange_halo() at hang.c:12\n    MPI_Recv()" in done.stdout
