"""Real jobs that hang get their true cause, prepared or not."""

import errno
import os
import re
import signal

import pytest
from mpi_jobs import (
    MPICH,
    MPICH_WHEEL,
    OPENMPI,
    PROGRAMS,
    WHEEL_MPIS,
    each_debian_mpi,
    each_mpi,
    wait_until,
)
from why.verdicts import HANGS, HERE, ask, hangs, line_of, settled, start, waits_by_rank

from rankscope.errors import RankscopeError
from rankscope.live import procfs, snapshot

both_ways = pytest.mark.parametrize("prepared", [False, True], ids=["plain", "run"])
# Each MPI and each way, at half the cost.
crosswise = pytest.mark.parametrize(
    ("mpi", "prepared"), [(OPENMPI, False), (MPICH, True)], ids=["plain", "run"]
)
other_crosswise = pytest.mark.parametrize(
    ("mpi", "prepared"), [(MPICH, False), (OPENMPI, True)], ids=["plain", "run"]
)

BARRIER, ALLREDUCE = ("MPI_Barrier", None, None), ("MPI_Allreduce", None, None)
CLASSICS = {
    "pingpong_barrier.c": (
        "deadlock",
        "0-1",
        [("MPI_Recv", 1, 7), ("MPI_Recv", 0, 7), BARRIER, BARRIER],
    ),
    "recv_cycle.c": ("deadlock", "0-3", [("MPI_Recv", x, 11) for x in (3, 0, 1, 2)]),
    "collective_mismatch.c": (
        "deadlock",
        "5",
        [*[ALLREDUCE] * 5, ("MPI_Bcast", None, None), ALLREDUCE],
    ),
    "fortran_halo.f90": ("deadlock", "0,3", [("MPI_Recv", 3, 31), *[ALLREDUCE] * 3]),
    "inline_templates.cpp": (
        "deadlock",
        "0-3",
        [("MPI_Ssend", x, 21) for x in (1, 0, 3, 2)],
    ),
    "spinning_rank.c": ("waiting", "2", [ALLREDUCE, ALLREDUCE, None]),
}


def check_classic(mpi, name, prepared, *flags):
    verdict, at_fault, calls = CLASSICS[name]
    expected = {rank: [call] for rank, call in enumerate(calls) if call}
    program = mpi.compile(PROGRAMS / name, *flags)
    with start(mpi, program, prepared=prepared, ranks=len(calls), ready=1) as job:
        answer = settled(lambda: ask(job), verdict, at_fault, len(expected))
    assert waits_by_rank(answer) == expected
    assert {wait["communicator"] for wait in answer["waits"]} == {"MPI_COMM_WORLD"}
    assert answer["exact"] == prepared
    return answer


@both_ways
@each_debian_mpi
@pytest.mark.parametrize("name", CLASSICS)
def test_the_classic_hangs(mpi, name, prepared):
    answer = check_classic(mpi, name, prepared)
    source = (PROGRAMS / name).read_text().splitlines()
    for wait in answer["waits"]:
        assert wait["file"].endswith(name)
        assert wait["call"] in source[wait["line"] - 1]
    if name == "spinning_rank.c":
        [absence] = answer["absences"]
        assert (absence["loops"][0]["function"], absence["loops"][0]["line"]) == (
            "converge",
            29,
        )


@pytest.mark.parametrize(
    ("mpi", "name", "flags"),
    [
        (OPENMPI, "recv_cycle.c", "-O2 -s"),
        (MPICH, "inline_templates.cpp", "-O0"),
        (MPICH, "fortran_halo.f90", "-O0 -s"),
        *[(mpi, "pingpong_barrier.c", "-O3 -fno-plt -s") for mpi in WHEEL_MPIS],
    ],
    ids=str,
)
def test_without_debug_information(mpi, name, flags):
    answer = check_classic(mpi, name, False, *flags.split())
    assert {(wait["file"], wait["line"]) for wait in answer["waits"]} == {(None, None)}
    for wait in answer["waits"] if "-s" in flags.split() else ():
        assert re.fullmatch(rf"{name.partition('.')[0]}\+0x\w+", wait["function"])


def hang(mpi, case, prepared, *expected):
    with start(mpi, hangs(mpi), case, prepared=prepared) as job:
        return settled(lambda: ask(job), *expected)


def check_split(mpi, prepared):
    answer = hang(mpi, "split", prepared, "deadlock", "1,3", 4)
    waits = waits_by_rank(answer, ("peer", "tag", "line"))
    line = line_of(HANGS, "split")
    assert (waits[1], waits[3]) == ([(3, 41, line)], [(1, 40, line)])
    names = waits_by_rank(answer, ("communicator",))
    assert names[1] == names[3] != names[0] == [("MPI_COMM_WORLD",)]


@each_mpi
def test_peers_in_a_sub_communicator_become_world_ranks(mpi):
    check_split(mpi, prepared=False)


def test_sub_communicators_under_run():
    check_split(MPICH, prepared=True)


@other_crosswise
def test_a_mismatch_in_a_sub_communicator(mpi, prepared):
    assert hang(mpi, "split_mismatch", prepared, "deadlock", "2")["cause"] == "mismatch"


@pytest.mark.parametrize(
    ("mpi", "prepared"), [(OPENMPI, False), (MPICH, False), (OPENMPI, True)], ids=str
)
def test_a_wrong_tag_behind_waitall(mpi, prepared):
    answer = hang(mpi, "waitall", prepared, "deadlock", "0-1", 4)
    assert waits_by_rank(answer)[0] == [("MPI_Waitall", 1, 103)]
    hinted = any(
        "rank 1 sent tag 130 where 103 is expected" in x for x in answer["hints"]
    )
    assert hinted == prepared


@crosswise
def test_a_wildcard_receiver_is_at_fault_alone(mpi, prepared):
    answer = hang(mpi, "wildcard", prepared, "deadlock", "2")
    assert waits_by_rank(answer)[2] == [("MPI_Recv", -1, -1)]


@other_crosswise
def test_sends_too_large_to_buffer(mpi, prepared):
    waits = waits_by_rank(hang(mpi, "large_sends", prepared, "deadlock", "0-1"))
    assert (waits[0], waits[1]) == ([("MPI_Send", 1, 9)], [("MPI_Send", 0, 9)])


def test_both_halves_of_an_exchange_are_shown():
    waits = waits_by_rank(hang(OPENMPI, "exchange", False, "deadlock", "0-3"))
    assert waits[0] == [("MPI_Sendrecv", 1, 0), ("MPI_Sendrecv", 3, 0)]


@crosswise
def test_broadcasts_from_different_roots(mpi, prepared):
    assert hang(mpi, "roots", prepared, "deadlock", "3")["cause"] == "mismatch"


@crosswise
def test_a_rank_that_has_finalised(mpi, prepared):
    [absence] = hang(mpi, "finalised", prepared, "deadlock", "1")["absences"]
    assert absence["activity"] == "finalised"


@both_ways
def test_a_rank_that_has_died(prepared, tmp_path):
    options = ["--enable-recovery", "--mca", "orte_allowed_exit_without_sync", "1"]
    command = hangs(OPENMPI), "died", tmp_path / "gate"
    with start(OPENMPI, *command, prepared=prepared, options=options) as job:
        (tmp_path / "gate").touch()
        answer = settled(lambda: ask(job), "deadlock", "1")
    assert [each["activity"] for each in answer["absences"]] == ["died"]


def test_a_stopped_rank_is_waited_for_and_left_stopped():
    program = OPENMPI.compile(PROGRAMS / "recv_cycle.c")
    with start(OPENMPI, program, prepared=False, ready=1) as job:
        settled(lambda: ask(job), "deadlock", "0-3")
        pid = job.rank_pids()[2]
        os.kill(pid, signal.SIGSTOP)
        [absence] = settled(lambda: ask(job), "waiting", "2")["absences"]
        assert absence["activity"] == "stopped"
        # Once it is let go, it needs a core to get back into its stop.
        wait_until(lambda: procfs.Process(pid).state == "T", "it is stopped as before")


@crosswise
def test_ranks_that_have_left_a_reduction_are_not_waited_for(mpi, prepared):
    hang(mpi, "late_to_reduce", prepared, "waiting", "0", 3)


@other_crosswise
def test_another_thread_may_yet_send(mpi, prepared):
    [absence] = hang(mpi, "threads", prepared, "waiting", "0", 4)["absences"]
    assert absence["frames"][0]["function"] == "send_later"


@pytest.mark.parametrize(("case", "prepared"), [("team", False), ("joined", True)])
def test_a_thread_that_waits_for_the_blocked_one_cannot_send(case, prepared):
    hang(OPENMPI, case, prepared, "deadlock", "0-1")


@each_debian_mpi
def test_non_blocking_collectives_and_persistent_requests(mpi):
    answer = hang(mpi, "nonblocking", False, "deadlock", "0,2", 4)
    waits = waits_by_rank(answer, ("operation", "peer", "tag", "communicator"))
    assert waits[0] == [("a non-blocking collective", None, None, "MPI_COMM_WORLD")]
    assert waits[2] == [("a receive", 0, 5, "MPI_COMM_WORLD")]


def test_a_rank_that_has_begun_but_gives_mpi_no_time_is_waited_for():
    hang(OPENMPI, "no_progress", True, "waiting", "2", 3)


def test_ranks_that_poll_for_each_other_may_give_up():
    answer = hang(OPENMPI, "polling", True, "waiting", "0-1", 4)
    assert answer["cause"] == "polling"
    assert waits_by_rank(answer)[0] == [("MPI_Test", 1, 6)]


@pytest.mark.parametrize(
    ("mpi", "prepared"),
    [(OPENMPI, False), (OPENMPI, True), (MPICH_WHEEL, False)],
    ids=str,
)
def test_mpi4py(mpi, prepared):
    with start(mpi, mpi.python, HERE / "ring.py", prepared=prepared, ranks=3) as job:
        answer = settled(lambda: ask(job), "deadlock", "0-2")
    assert waits_by_rank(answer, ("peer", "tag", "line")) == {
        rank: [((rank - 1) % 3, 8, 10)] for rank in range(3)
    }


def test_mpi_f08():
    with start(OPENMPI, OPENMPI.compile(HERE / "modern.f90"), prepared=False) as job:
        answer = settled(lambda: ask(job), "deadlock", "0-3")
    assert waits_by_rank(answer) == {
        x: [("MPI_Wait", (x + 1) % 4, 12)] for x in range(4)
    }


@crosswise
def test_a_deadlock_amid_the_traffic_of_others(mpi, prepared):
    assert hang(mpi, "amid_traffic", prepared, "deadlock", "0-1")["stuck"] == "0-1"


@other_crosswise
def test_a_peer_across_an_intercommunicator_is_right_or_unknown(mpi, prepared):
    waits = waits_by_rank(hang(mpi, "bridge", prepared, "deadlock", "0,2", 4))
    peers = (2, 0) if prepared else (None, None)
    assert [waits[0], waits[2]] == [[("MPI_Recv", peer, 4)] for peer in peers]


def test_under_run_nothing_needs_attaching(monkeypatch):
    """The refusal is mocked, since this kernel has no Yama."""

    def refuse(requests):
        return {each.tid: errno.EACCES for each in requests}

    monkeypatch.setattr(snapshot, "copy_threads", refuse)
    answer = check_classic(OPENMPI, "recv_cycle.c", prepared=True)
    assert (answer["problems"], answer["waits"][0]["line"]) == ([], 17)
    program = OPENMPI.compile(PROGRAMS / "recv_cycle.c")
    with (
        start(OPENMPI, program, prepared=False, ready=1) as job,
        pytest.raises(RankscopeError, match="cannot attach"),
    ):
        ask(job)
