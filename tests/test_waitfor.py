"""The wait-for analysis, on examples and against a plain search."""

import random

import pytest

from rankscope.ranks import RankSet
from rankscope.report.verdict import verdict_json, verdict_text
from rankscope.waitfor import ANY, WORLD, Communicator, Operation, Wait, analyse

FOUR = Communicator(WORLD, range(4))


def receive(peer, tag=0, on=FOUR):
    return Operation("receive", "MPI_Recv", on, peer, tag)


def send(peer, tag=0, on=FOUR):
    return Operation("send", "MPI_Send", on, peer, tag)


def collective(name, on=FOUR, **fields):
    return Operation("collective", f"MPI_{name}", on, **fields)


BARRIER, OPAQUE = collective("Barrier"), Operation("unknown", "MPI_Wait")
GATHER = collective("Gather", root=1, needs_all=False)
OUTSIDE, FINALISING, DEAD, MOVING = "outside", "finalising", "dead", "moving"


def judge(*ranks, at_rest=True):
    """Each rank is an operation, a list of which it needs all, or a set for any."""
    waits = []
    for rank, doing in enumerate(ranks):
        if isinstance(doing, Operation):
            waits.append(Wait(rank, doing.call, (doing,)))
        elif isinstance(doing, list | set):
            waits.append(
                Wait(rank, "MPI_Wait", (*doing,), needs_all=type(doing) is list)
            )
        elif doing == FINALISING:
            waits.append(Wait(rank, "MPI_Finalize"))
    outside = RankSet(rank for rank, doing in enumerate(ranks) if doing == OUTSIDE)
    gone = RankSet(
        rank for rank, doing in enumerate(ranks) if doing in (FINALISING, DEAD)
    )
    return analyse(waits, outside, gone, len(ranks) if at_rest else 0)


@pytest.mark.parametrize(
    ("ranks", "cause", "at_fault"),
    [
        ([receive(1), receive(0), BARRIER, BARRIER], "cycle", "0-1"),
        ([receive(1), receive(0), OUTSIDE, MOVING], "cycle", "0-1"),
        ([send(1), send(0), receive(3), receive(2)], "cycle", "0-3"),
        ([receive(3), BARRIER, BARRIER, BARRIER], "cycle", "0,3"),
        ([receive(0), receive(0), MOVING, MOVING], "cycle", "0"),
        ([send(1, 130), receive(0, 103), BARRIER, BARRIER], "cycle", "0-1"),
        ([BARRIER, receive(ANY), BARRIER, BARRIER], "cycle", "1"),
        ([FINALISING, receive(ANY), FINALISING, FINALISING], "cycle", "1"),
        ([OPAQUE, OPAQUE, BARRIER, BARRIER], "cycle", "0-1"),
        ([BARRIER, GATHER, receive(1), BARRIER], "cycle", "1-2"),
        ([[receive(1), receive(2)], receive(0), OUTSIDE, MOVING], "cycle", "0-1"),
        ([BARRIER, BARRIER, collective("Bcast"), BARRIER], "mismatch", "2"),
        ([BARRIER, BARRIER, *[collective("Scan")] * 2], "mismatch", "0-3"),
        ([collective("Bcast", root=x) for x in (3, 3, 3, 0)], "mismatch", "3"),
        ([BARRIER, FINALISING, FINALISING, FINALISING], "mismatch", "0"),
        ([BARRIER, BARRIER, BARRIER, FINALISING], "gone", "3"),
        ([receive(1), DEAD, BARRIER, BARRIER], "gone", "1"),
        ([receive(ANY), DEAD, receive(0), receive(0)], "gone", "1"),
    ],
)
def test_deadlocks(ranks, cause, at_fault):
    verdict = judge(*ranks)
    assert (*verdict[:2], str(verdict.at_fault)) == ("deadlock", cause, at_fault)


@pytest.mark.parametrize(
    ("ranks", "kind", "at_fault"),
    [
        ([BARRIER, BARRIER, OUTSIDE, BARRIER], "waiting", "2"),
        ([receive(1), OUTSIDE, OUTSIDE, OUTSIDE], "waiting", "1"),
        ([receive(ANY), receive(0), receive(0), OUTSIDE], "waiting", "3"),
        ([{receive(1), receive(2)}, receive(0), OUTSIDE, MOVING], "waiting", "2"),
        ([FINALISING, FINALISING, OUTSIDE, FINALISING], "waiting", "2"),
        ([OPAQUE, receive(0), receive(0), OUTSIDE], "waiting", "3"),
        # Rank 1 may have done its part in the reduction already.
        (
            [collective("Reduce", needs_all=False), receive(0), OUTSIDE, receive(0)],
            "waiting",
            "2",
        ),
        ([receive(1), MOVING, BARRIER, BARRIER], "progressing", ""),
        ([BARRIER] * 4, "progressing", ""),
        # A long message may be being packed, with no data moving between ranks.
        ([send(1), receive(0), BARRIER, BARRIER], "progressing", ""),
        ([{send(0), receive(0)}, BARRIER, BARRIER, BARRIER], "progressing", ""),
    ],
)
def test_jobs_that_can_go_on(ranks, kind, at_fault):
    verdict = judge(*ranks)
    assert (verdict.kind, str(verdict.at_fault)) == (kind, at_fault)


@pytest.mark.parametrize(
    "ranks",
    [
        [OPAQUE] * 4,
        [{send(1), receive(2)}, receive(0), BARRIER, BARRIER],
        [send(1, None), receive(0), BARRIER, BARRIER],
        [BARRIER, *[collective("Bcast", root=0)] * 3],
        [receive(None), receive(0), receive(0), receive(0)],
    ],
)
def test_what_a_message_in_transit_could_explain(ranks):
    assert judge(*ranks, at_rest=False).kind != "deadlock"
    assert judge(*ranks, at_rest=True).kind == "deadlock"


def test_members_that_have_left_a_collective_are_not_waited_for():
    def reduce_after(entered):
        on = FOUR._replace(entered=entered)
        return collective("Reduce", on, sequence=5)

    others = receive(0), receive(0), OUTSIDE
    assert judge(reduce_after([5, 5, 5, 4]), *others).kind == "waiting"
    assert judge(reduce_after([5, 4, 5, 4]), *others).kind == "deadlock"


def random_job(rng):
    size = rng.randrange(1, 9)
    world = Communicator(WORLD, range(size))

    def one():
        return receive(rng.choice([ANY, *range(size)]), on=world)

    kinds = [one, one, lambda: [one(), one()], lambda: {one(), one()}]
    kinds += [lambda: collective("Barrier", world), lambda: rng.choice([OUTSIDE, DEAD])]
    return [rng.choice(kinds)() for _ in range(size)]


def never_released(ranks):
    free = {rank for rank, doing in enumerate(ranks) if doing == OUTSIDE}

    def can_end(doing):
        if isinstance(doing, list | set):
            return (all if isinstance(doing, list) else any)(map(can_end, doing))
        if doing.role == "collective":
            return all(x in free or other == doing for x, other in enumerate(ranks))
        return bool(free) if doing.peer == ANY else doing.peer in free

    blocked = [rank for rank, doing in enumerate(ranks) if not isinstance(doing, str)]
    for _ in ranks:
        free.update([rank for rank in blocked if can_end(ranks[rank])])
    return RankSet(set(blocked) - free)


def test_the_stuck_ranks_are_those_of_a_plain_search():
    for seed in range(2000):
        ranks = random_job(random.Random(seed))
        verdict, stuck = judge(*ranks), never_released(ranks)
        assert (verdict.stuck, verdict.kind == "deadlock") == (stuck, bool(stuck)), seed
        if stuck:
            dead = RankSet(rank for rank, doing in enumerate(ranks) if doing == DEAD)
            assert RankSet() != verdict.at_fault <= stuck | dead, seed


def test_knowing_less_never_finds_a_rank_stuck_that_is_not():
    for seed in range(1000):
        rng = random.Random(seed)
        ranks = random_job(rng)
        vaguer = [
            OPAQUE
            if doing != OUTSIDE and doing != DEAD and rng.random() < 0.3
            else doing
            for doing in ranks
        ]
        if any(isinstance(x, Operation) and x.role == "collective" for x in ranks):
            continue  # Hiding a member would put it in another call.
        assert judge(*vaguer).stuck <= judge(*ranks).stuck, seed
        assert judge(*vaguer, at_rest=False).stuck <= judge(*ranks).stuck, seed


def test_a_large_job_is_told_in_a_few_lines():
    size = 20_000
    world = Communicator(WORLD, range(size))
    ring = [receive((rank + 1) % 1000, on=world) for rank in range(1000)]
    verdict = judge(*ring, *[collective("Barrier", world)] * (size - 1000))
    lines = verdict_text(verdict).splitlines()
    assert lines[0] == "Deadlock: ranks 0-999 wait for each other."
    assert lines[-1] == "  ranks 1000-19999 only wait in MPI_Barrier"
    assert len(lines) < 10


def test_unknown_values_are_shown_as_unknown():
    verdict = judge(receive(None, None, on=None), BARRIER, BARRIER, BARRIER)
    assert "MPI_Recv (source unknown, tag unknown)" in verdict_text(verdict)
    first = verdict_json(verdict)["waits"][0]
    assert (first["peer"], first["tag"], first["communicator"]) == (None, None, None)
