"""Each algorithm does what MPI promises, and the proof catches one that does not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankscope.collectives import algorithm, registry
from rankscope.collectives.checking import ROOTED, Case, cases_for, check
from rankscope.collectives.planner import SELECTORS, Planner
from rankscope.collectives.proof import follow
from rankscope.trace.collective import OPERATIONS

ALGORITHMS = [entry for entry in registry.algorithms() if not entry.is_selector]


def prove(options, case):
    follow(Planner(options), case.calls(), case.hosts)


@pytest.mark.parametrize("entry", ALGORITHMS, ids=lambda e: f"{e.operation}-{e.name}")
def test_an_algorithm_is_right_on_1_to_40_ranks_with_any_root(entry):
    verdict = check(entry.operation, entry.name)
    assert verdict.flaw is None, verdict.case
    assert verdict.cases >= (sum(range(41)) if entry.operation in ROOTED else 40)


@st.composite
def mixed_calls(draw):
    """Any call, with any algorithms inside those that are made of others."""
    options = {
        "smpi/coll-selector": draw(st.sampled_from(SELECTORS)),
        "smpi/nary-tree-arity": str(draw(st.integers(1, 45))),
    }
    for entry in draw(st.lists(st.sampled_from(ALGORITHMS), max_size=12)):
        options[f"smpi/{entry.operation}"] = entry.name
    size = draw(st.integers(1, 40))
    hosts = draw(st.lists(st.integers(0, size // 3), min_size=size, max_size=size))
    operation = draw(st.sampled_from(OPERATIONS))
    root = draw(st.integers(0, size - 1)) if operation in ROOTED else 0
    count = draw(st.integers(0, 1 << draw(st.integers(0, 13))))
    seed = draw(st.none() | st.integers(0, 99))
    return options, Case(operation, tuple(hosts), count, 4, root, seed)


@settings(max_examples=150)
@given(mixed_calls())
def test_any_mix_of_selectors_and_algorithms_is_right(call):
    prove(*call)


@pytest.mark.parametrize(
    ("operation", "name", "size", "count"),
    [
        ("allreduce", "ompi_ring_segmented", 5, 1_900_003),
        ("allgatherv", "mpich_ring", 7, 100_000),
        ("bcast", "ompi_split_bintree", 6, 50_001),
        ("bcast", "ompi", 256, 2500),
        ("reduce", "ompi_chain", 70, 20_000),
        ("reduce", "ompi", 256, 1500),
    ],
)
def test_the_branches_for_long_vectors_and_many_ranks(operation, name, size, count):
    root = 3 if operation in ROOTED else 0
    case = Case(operation, tuple(range(size)), count, 8, root, seed=1)
    prove({f"smpi/{operation}": name}, case)


def root_is_ignored(comm):
    registry.find("bcast", "binomial_tree").function(comm.rooted_at(0))


def reports_too_early(comm):
    """The barrier of 2010: a rank told its parent before its children had told it."""
    children = [n for n in (2 * comm.rank + 1, 2 * comm.rank + 2) if n < comm.size]
    parents = [(comm.rank - 1) // 2] if comm.rank else []
    comm.isend_each(parents)
    comm.irecv_each(children)
    comm.waitall()
    comm.irecv_each(parents)
    comm.waitall()
    comm.isend_each(children)


def forwards_before_waiting(comm):
    if comm.relative_rank > 0:
        comm.irecv(comm.neighbour(-1))
    if comm.relative_rank < comm.size - 1:
        comm.send(comm.neighbour(1), comm.vector)


def doubles_round_the_ring(comm):
    for bit in range((comm.size - 1).bit_length()):
        comm.sendrecv(comm.neighbour(1 << bit), comm.neighbour(-1 << bit), comm.vector)


def sends_first(comm):
    for peer in comm.others:
        comm.send(peer, comm.own)
    for peer in comm.others:
        comm.recv(peer)


def sends_the_wrong_block(comm):
    for step in range(1, comm.size):
        comm.sendrecv(comm.neighbour(step), comm.neighbour(-step), comm.block(step))


def drops_the_last_element(comm):
    comm.part(0, max(comm.count - 1, 0)).run("reduce", "binomial")


def sends_only_a_size(comm):
    if comm.rank == comm.root:
        comm.isend_each(comm.others, comm.count * comm.type_size)
    else:
        comm.recv(comm.root)


def hears_from_everyone(comm):
    comm.run("allreduce")


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize(
    ("operation", "function", "ranks", "flaw"),
    [
        ("bcast", root_is_ignored, 2, "rank 0 sends bytes 0 to"),
        ("barrier", reports_too_early, 4, "rank 0 may leave before rank 3 entered"),
        ("bcast", forwards_before_waiting, 3, "to rank 2 before it has them"),
        ("allreduce", doubles_round_the_ring, 3, "twice"),
        ("allgather", sends_first, 2, "deadlock: rank 0 waits to send to rank 1"),
        ("alltoall", sends_the_wrong_block, 2, "rank 0 ends without"),
        ("alltoallv", sends_the_wrong_block, 2, "rank 0 ends without"),
        ("reduce", drops_the_last_element, 2, "ends without"),
        ("bcast", sends_only_a_size, 2, "rank 1 ends without"),
        ("scan", hears_from_everyone, 2, "rank 0's result wrongly includes"),
    ],
)
def test_the_proof_finds_a_planted_flaw(operation, function, ranks, flaw):
    algorithm(operation)(function)
    verdict = check(operation, function.__name__)
    assert flaw in verdict.flaw
    assert len(verdict.case.hosts) == ranks


def test_a_check_tries_every_root():
    assert {case.root for case in cases_for("reduce", 23)} == set(range(23))
