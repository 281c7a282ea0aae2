import os
from pathlib import Path

import pytest
from mpi_jobs import OPENMPI, Job, each_debian_mpi, wait_until
from record.recordings import PROGRAMS, line_of
from support import COMMAND

from rankscope.record.state import ANY, NOBODY, read_state
from rankscope.record.traffic import Traffic

STUCK = PROGRAMS / "stuck.c"


def start(mpi, ranks, *command):
    launch = [COMMAND, "run", "--", *mpi.launcher(ranks), *command]
    return Job(launch, mpi.environment(quiet=True))


def stuck_states(job):
    def all_stuck():
        states = [read_state(pid) for _, pid in sorted(job.rank_pids().items())]
        calls = [call.site.call for state in states if state for call in state.calls]
        return (
            calls == ["MPI_Waitall", "MPI_Iprobe", "MPI_Reduce", "MPI_Finalize"]
            and states[1].polls > 3  # It has been round its loop once.
            and states
        )

    return wait_until(all_stuck, "every rank is stuck")


def envelopes(operations):
    return sorted((each.kind, each.peer, each.tag) for each in operations)


@each_debian_mpi
def test_a_hung_job_publishes_what_each_rank_awaits(mpi):
    with start(mpi, 4, mpi.compile(STUCK)) as job:
        states = waiter, poller, reducer, finished = stuck_states(job)
        later = wait_until(
            lambda: (
                (state := read_state(job.rank_pids()[1])).polls > poller.polls and state
            ),
            "rank 1 polls again",
        )
    assert [(each.rank, each.size) for each in states] == [(r, 4) for r in range(4)]
    assert [each.phase for each in states] == ["running"] * 3 + ["finalizing"]
    assert later.progress == poller.progress

    (waitall,) = waiter.calls
    assert envelopes(waitall.awaited) == [("receive", 1, 102), ("receive", 1, 103)]
    assert not (waitall.needs_any or waitall.is_polling or waitall.awaits_unknown)
    (send,) = set(waiter.operations) - set(waitall.awaited)
    assert (send.peer, send.tag, send.bytes, send.mode) == (2, 7, 4, "synchronous")
    assert line_of(send.site).startswith("MPI_Issend")
    assert line_of(waitall.site).startswith("MPI_Waitall")

    (polling,) = poller.calls
    assert polling.is_polling and polling.needs_any
    assert envelopes(polling.awaited) == [("probe", 2, ANY), ("receive", ANY, 5)]

    world, _, evens = reducer.communicators
    assert (world.name, list(world.members)) == ("MPI_COMM_WORLD", [0, 1, 2, 3])
    assert (evens.name, evens.members, evens.collectives) == ("evens", (2, 0), 2)
    assert [(each.number, each.site.call, each.root) for each in evens.recent] == [
        (0, "MPI_Bcast", 2),
        (1, "MPI_Reduce", 2),
    ]
    assert world.recent[0].root == NOBODY
    (reduction,) = reducer.calls[0].awaited
    assert (reduction.communicator, reduction.number) == (evens.identity, 1)
    assert send.communicator == evens.identity != poller.communicators[2].identity
    assert waiter.communicators[2].collectives == 1
    assert finished.calls[0].awaited == ()

    traffic = Traffic(states)
    assert [each[:2] + each[3:6] for each in traffic.unreceived] == [
        (0, 2, 7, 1, 4),
        (1, 0, 130, 1, 12),
    ]
    matched = {each.tag: traffic.is_matched(0, each) for each in waiter.operations}
    assert matched == {102: True, 103: False, 7: False}


def test_endless_new_tags_take_bounded_room_and_keep_the_totals():
    with start(OPENMPI, 4, OPENMPI.compile(STUCK), 40_000) as job:
        states = stuck_states(job)
    assert len(states[0].channels) < 33_000
    assert not any(each.has_lost_count for each in states)
    in_flight = [each for each in Traffic(states[:2]).unreceived if each.sender == 1]
    assert in_flight == []  # two messages of unknown tags, and two receives that fit
    without_receives = [states[0]._replace(operations=()), states[1]]
    (unknown,) = Traffic(without_receives).unreceived
    assert (unknown.sender, unknown.tag, unknown.messages) == (1, ANY, 2)


def test_a_busy_rank_is_read_consistently_or_not_at_all():
    with start(OPENMPI, 2, OPENMPI.compile(PROGRAMS / "timing.c"), "forever") as job:
        pid = job.rank_pids()[0]
        states = []

        def has_seen_many_calls():
            readings = (read_state(pid) for _ in range(50))
            states.extend(
                each for each in readings if each.is_settled and each.channels
            )
            return len({each.progress for each in states}) >= 20

        wait_until(has_seen_many_calls, "the rank has been read in 20 different calls")
    for state in states:
        (channel,) = state.channels
        is_inside = bool(state.calls)  # an MPI_Sendrecv
        assert channel.sent == channel.received + is_inside
        assert len(state.operations) == 2 * is_inside
    progress = [each.progress for each in states]
    assert progress == sorted(progress)


def test_the_state_has_no_name_so_nothing_outlives_a_killed_rank():
    with start(OPENMPI, 4, OPENMPI.compile(STUCK)) as job:
        pid = job.rank_pids()[0]
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        (mapping,) = [line for line in maps if "rankscope-state" in line]
        assert mapping.endswith("/memfd:rankscope-state (deleted)")
        assert read_state(job.pid) is None  # the launcher
    wait_until(lambda: read_state(pid) is None, "the rank is gone")


@pytest.mark.parametrize("pid", [os.getpid(), 2**22 + 1], ids=["no rank", "no process"])
def test_other_processes_publish_nothing(pid):
    assert read_state(pid) is None
