"""The job runs on as before, whatever state it is in and whatever becomes of us."""

import os
import random
import signal
import subprocess
import sys
import threading
import time

import pytest
from live.helper import functions, ranks_of_shapes, shape, stacks_of, wait_for_state
from mpi_jobs import Job, descendants
from support import rankscope, rankscope_json, require_program

from rankscope.binary.address_space import Modules
from rankscope.live import procfs
from rankscope.live.ptrace import Copy, Request, copy_threads
from rankscope.live.snapshot import EXITED, Snapshotter, refusal

SNAPSHOTS_FOR_EVER = """
import signal, sys
from rankscope.live.ptrace import Request, copy_threads
signal.alarm(60)
print("ready", flush=True)
while True:
    copy_threads([Request(int(sys.argv[1]), 1 << 16)] * 200)
"""


def counted_signals(job):
    os.kill(job.pid, signal.SIGRTMIN + 1)  # Lower numbers are delivered first.
    job.wait_for("counted")
    return int(job.output.split()[-1])


def test_being_killed_stops_nobody_and_loses_no_signal():
    rng, sent = random.Random(1), 0
    with shape("count") as job:
        for _ in range(15):
            with Job([sys.executable, "-c", SNAPSHOTS_FOR_EVER, job.pid]):
                for _ in range(rng.randrange(100, 300)):
                    os.kill(job.pid, signal.SIGRTMIN)
                    sent += 1
                    time.sleep(0)
            wait_for_state(job.pid, "S")
            assert procfs.status(job.pid)["TracerPid"] == "0"
        assert counted_signals(job) == sent


def test_signals_during_snapshots_arrive():
    def send():
        for _ in range(3000):
            os.kill(job.pid, signal.SIGRTMIN)

    with shape("count") as job:
        sender = threading.Thread(target=send)
        sender.start()
        while sender.is_alive():
            assert isinstance(copy_threads([Request(job.pid, 4096)])[job.pid], Copy)
        assert counted_signals(job) == 3000


def test_a_blocked_call_does_not_fail_with_eintr():
    with shape("epoll") as job:
        for _ in range(3):
            assert stacks_of(job.pid).classes[0].frames[-1].function == "epoll_wait"
            wait_for_state(job.pid, "SZ")
        assert job.process.poll() is None


def test_a_stopped_rank_stays_stopped():
    with ranks_of_shapes("rest", "rest") as (job, ranks):
        assert (
            rankscope("signal", "STOP", job, "-r", 1).stdout
            == "Sent SIGSTOP to rank 1.\n"
        )
        wait_for_state(ranks[1].pid, "T")
        done = rankscope("stacks", job)
        assert "[0-1] (2 processes)" in done.stdout
        assert "rank 1 on" in done.stderr
        assert "stopped by a signal" in done.stderr
        wait_for_state(ranks[1].pid, "T")
        assert rankscope_json("ps", job)["ranks"][1]["outliers"] == ["state"]
        rankscope("padb", "--kill", "--signal=cont", job)
        wait_for_state(ranks[1].pid, "S")


def test_ranks_that_cannot_be_read_are_named_and_the_rest_shown():
    gdb = [require_program("gdb", "gdb"), "-batch", "-nx", "-readnever", "-p"]
    with ranks_of_shapes("rest", "vfork", "rest", "rest", "rest") as (job, ranks):
        ranks[3].end()
        with Job([*gdb, ranks[2].pid, "-ex", "shell echo ready; sleep 60"]):
            document = rankscope_json("stacks", job)
    assert (list(functions(document)), document["missing"]) == (["0,4"], "1-3")
    causes = {each["ranks"]: each["cause"] for each in document["problems"]}
    assert causes.pop("1").startswith("in uninterruptible sleep")
    assert causes == {"2": "already has a debugger (gdb)", "3": "not found"}


def test_a_rank_that_wakes_later_is_not_held():
    with shape("vfork", state="D") as job, Modules() as modules:
        [process] = Snapshotter(modules).take([job.pid])
        assert "uninterruptible" in process.failure.cause
        os.kill(descendants(job.pid)[0], signal.SIGKILL)
        job.wait_for("woke")


def test_a_child_that_has_exited_keeps_its_status():
    child = subprocess.Popen(["sh", "-c", "exit 7"])
    wait_for_state(child.pid, "Z")
    with Modules() as modules:
        assert Snapshotter(modules).take([child.pid])[0].failure == EXITED
    assert child.wait() == 7


@pytest.mark.parametrize(
    ("scope", "advice"),
    [("1", "rankscope run -- "), ("3", "nobody may attach"), ("", "SYS_PTRACE")],
)
def test_a_refusal_says_what_works_instead(scope, advice):
    """Yama is a setting of the whole machine, so only the wording is tested."""
    failure = refusal({"TracerPid": "0"}, os.getuid(), scope)
    assert failure.cause == "cannot attach: permission denied"
    assert advice in failure.remedy
