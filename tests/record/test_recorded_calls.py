"""What a recording keeps of each kind of call, under each MPI."""

import pytest
from mpi_jobs import ALL_MPIS
from record.recordings import PROGRAMS, communication, line_of, record, story
from support import rankscope_json

from rankscope.trace import action
from rankscope.trace.collective import Collective


@pytest.fixture(scope="module", params=ALL_MPIS, ids=repr)
def recorded(request, tmp_path_factory):
    mpi, folder = request.param, tmp_path_factory.mktemp("features")
    program = mpi.compile(PROGRAMS / "features.c", "-g", "-w")
    done, trace = record(folder / "recording", mpi, 4, program, folder / "data")
    assert done.stdout == "done\n"
    return mpi, folder / "recording", trace


@pytest.fixture
def trace(recorded):
    return recorded[2]


def members(trace, row):
    return list(trace.communicators[row.communicator])


def test_sends_keep_their_mode_size_and_site(trace):
    rows = communication(trace, 0, "send_modes")
    assert [(row.kind, row.peer, row.amount, row.mode) for row in rows] == [
        (action.SEND, 1, 4, action.STANDARD),
        (action.SEND, 1, 8, action.SYNCHRONOUS),
        (action.SEND, 1, 12, action.BUFFERED),
        (action.SEND, action.NOBODY, 16, action.STANDARD),
    ]
    site = trace.locate(0, rows[0].site)
    assert site.call == "MPI_Send" and site.module.endswith("/features")
    assert line_of(site).endswith("/* the first send */")


def test_a_derived_type_counts_its_data_and_not_its_extent(trace):
    rows = communication(trace, 1, "derived_type")
    assert story(rows) == ["isend 2 #5", "irecv 0 #5", "wait #5", "wait #5"]
    assert rows[0].amount == 2 * 5 * 3 * 4


def test_wildcards_become_the_world_rank_and_tag_that_they_matched(trace):
    _, *rows = communication(trace, 0, "wildcards")
    assert story(rows) == [
        "recv 1 #6",
        "irecv 2 #7",
        "wait #7",
        "send 3 #0",
        "recv 3 #8",
    ]
    assert members(trace, rows[0]) == [3, 2, 1, 0]


def test_each_wait_or_test_ends_the_request_that_it_really_ended(trace):
    waits = story(communication(trace, 0, "which_request"))
    assert waits[5::2] == ["wait #12", "wait #10", "wait #13", "wait #11"]
    assert len(waits) == 12


def test_requests_that_share_a_handle_are_told_apart(trace):
    told = story(communication(trace, 2, "shared_handles"))
    assert told[3:] == ["wait #22", "wait #20", "wait #21"]


def test_persistent_requests_are_posted_at_each_start(trace):
    rows = communication(trace, 2, "persistent")
    assert story(rows) == ["irecv 1 #23", "isend 3 #23", "wait #23", "wait #23"] * 2
    assert (rows[5].mode, rows[5].amount) == (action.SYNCHRONOUS, 28)
    assert trace.locate(2, rows[5].site).call == "MPI_Startall"


def test_cancelled_and_forgotten_receives_vanish_and_a_freed_send_goes_on(trace):
    rows = communication(trace, 2, "loose_ends")
    assert story(rows) == ["isend 3 #26", "irecv 1 #26", "wait #26"]
    assert rows[0].slot == action.NO_SLOT


def test_probes_name_what_they_found_and_polls_collapse(trace):
    assert story(communication(trace, 3, "probes")) == [
        *["probe 2 #30", "recv 2 #30", "probe 2 #31", "recv 2 #31"],
        *["probe 2 #32", "irecv 2 #32", "wait #32"],
        *["probe 2 #33", "irecv 2 #33", "wait #33"],
    ]


def collectives_of(trace, rank, function):
    rows = communication(trace, rank, function)
    kinds = action.COLLECTIVE, action.ICOLLECTIVE
    return [trace.collectives[row.peer] for row in rows if row.kind in kinds]


def of_ints(operation, sent, received, root=0):
    counts = [0 if isinstance(each, tuple) else each for each in (sent, received)]
    vectors = [each if isinstance(each, tuple) else () for each in (sent, received)]
    return Collective(operation, root, *counts, 4, 4, *vectors)


@pytest.mark.parametrize("rank", [1, 2], ids=["root", "not root"])
def test_collectives_keep_their_counts_even_in_place(trace, rank):
    mine, counts = rank + 1, (1, 2, 3, 4)
    assert collectives_of(trace, rank, "collectives") == [
        Collective("bcast", 1, 3, 3, 8, 8),
        of_ints("reduce", 4, 4, root=1),
        of_ints("allreduce", 5, 5),
        of_ints("exscan", 6, 6),
        of_ints("reduce_scatter", 0, counts),
        of_ints("reduce_scatter", 2, (2,) * 4),
        of_ints("gather", 7, 7, root=1),
        of_ints("gatherv", mine, counts if rank == 1 else mine, root=1),
        of_ints("scatterv", counts if rank == 1 else mine, mine, root=1),
        of_ints("allgatherv", mine, counts),
        of_ints("alltoall", 8, 8),
        of_ints("alltoallv", counts, (mine,) * 4),
        Collective("alltoallv", send_counts=(8,) * 4, recv_counts=(8,) * 4),
        of_ints("allgather", 9, 9),
    ]
    assert story(communication(trace, rank, "collectives"))[-2:] == [
        "icollective",
        "wait #0",
    ]


def test_members_agree_on_each_communicator(trace):
    def broadcasts(rank):
        rows = communication(trace, rank, "communicators")
        return [row for row in rows if trace.locate(rank, row.site).call == "MPI_Bcast"]

    used = [[row.communicator for row in broadcasts(rank)] for rank in range(4)]
    assert [members(trace, row) for row in broadcasts(1)] == [
        [1, 3],
        [1, 3],
        [1, 3, 0, 2],
        [1, 0],
    ]
    assert used[2] == used[0][:3] and used[3] == used[1][:3]
    assert used[0][2:] == used[1][2:]
    assert len({*used[0], *used[1]}) == 6


def test_an_intercommunicator_names_peers_on_its_other_side(trace):
    rows = [
        next(row for row in communication(trace, rank) if row.tag == 41)
        for rank in range(4)
    ]
    assert [row.peer for row in rows] == [1, 0, 3, 2]
    assert len({row.communicator for row in rows}) == 1


def test_neighbourhood_collectives_become_messages_that_nothing_else_matches(trace):
    rows = communication(trace, 1, "neighborhoods")
    assert [each for each in story(rows) if not each.startswith("wait")] == [
        *["collective", "irecv 0 #1", "irecv 2 #0", "isend 0 #0", "isend 2 #1"],
        *["collective", "irecv 0 #0", "isend 2 #0"],
    ]
    assert [row.amount for row in rows if row.kind == action.ISEND] == [8, 8, 12]
    assert sum(row.kind == action.WAIT for row in rows) == 6
    assert 0 != rows[1].communicator != rows[-3].communicator != 0


def test_the_calls_of_mpi_4(recorded):
    mpi, _, trace = recorded
    expected = [
        "collective",
        *["icollective", "wait #0"] * 2,
        *["isend 3 #50", "irecv 1 #50", "wait #50", "wait #50"],
    ]
    has_them = mpi.family == "mpich"
    assert story(communication(trace, 2, "version_4")) == expected * has_them
    assert collectives_of(trace, 2, "version_4") == has_them * [
        of_ints("allgatherv", 3, (1, 2, 3, 4)),
        *[of_ints("allreduce", 6, 6)] * 2,
    ]


def test_what_is_not_modelled_is_counted_and_its_inner_calls_are_not(trace):
    io, errors, one_sided = trace.warnings
    assert "MPI I/O (4 MPI_File_open, 4 MPI_File_write_at_all, 4 MPI_File_close)" in io
    assert "returned an error (8 MPI_Send)" in errors
    assert "one-sided communication (8 MPI_Win_fence, " in one_sided
    assert communication(trace, 0, "unmodelled") == []


def test_it_all_replays_to_the_end(recorded):
    _, folder, trace = recorded
    result = rankscope_json("replay", folder)
    assert result["actions"] == trace.action_count
    assert min(result["rank_finish"]) > 0
    assert set(trace.warnings) <= set(result["warnings"])
    assert trace.measured_time > 0 and not trace.is_cut
