import json

import pytest
from replay.replays import replay, write
from support import rankscope

from rankscope import DeadlockError


@pytest.mark.parametrize(
    ("trace", "cause", "at_fault"),
    [
        ("0 recv 1 7 9; 1 recv 0 7 9; 2 barrier; 3 barrier", "cycle", "0-1"),
        ("0 send 1 0 1e6; 1 send 0 0 1e6", "cycle", "0-1"),
        ("0 isend 1 1 1e6; 0 irecv 1 2 9; 0 waitall; 1 recv 0 3 1e6", "cycle", "0-1"),
        ("0 recv 1 0 -1; 1 recv 0 0 -1; 2 sleep 1", "cycle", "0-1"),
        ("0 barrier; 1 recv -555 0 9; 2 barrier", "cycle", "1"),
        ("0 barrier; 1 barrier; 2 allreduce 1 0; 3 barrier", "mismatch", "2"),
        ("0 bcast 1e6 0; 1 bcast 1e6 0; 2 bcast 1e6 2", "mismatch", "2"),
        ("0 irecv 1 0 9; 1 init", "gone", "1"),
        ("0 reduce 1 0; 1 reduce 1 0; 2 init", "gone", "2"),
    ],
)
def test_who_is_at_fault(tmp_path, trace, cause, at_fault):
    with pytest.raises(DeadlockError) as caught:
        replay(tmp_path, trace)
    verdict = caught.value.verdict
    assert (verdict.kind, verdict.cause, str(verdict.at_fault)) == (
        "deadlock",
        cause,
        at_fault,
    )


def test_the_command_names_the_lines_and_exits_3(tmp_path):
    write(tmp_path, "0 init; 0 recv 1 7 9; 1 irecv 0 8 9; 1 wait 0 1 8; 2 barrier")
    done = rankscope("replay", "trace.txt", "--json", status=3, cwd=tmp_path)
    assert "rank 0 waits in MPI_Recv (source 1, tag 7) at trace.txt:2" in done.stderr
    assert "MPI_Wait at trace.txt:4, for MPI_Irecv (source 0, tag 8)" in done.stderr
    assert "rank 2 only waits in MPI_Barrier at trace.txt:5" in done.stderr
    first = json.loads(done.stdout)["waits"][0]
    assert (
        first.items()
        >= {"ranks": "0", "call": "MPI_Recv", "peer": 1, "line": 2}.items()
    )


def test_a_rank_that_has_ended_is_no_part_of_a_cycle(tmp_path):
    trace = tmp_path / "trace.txt"
    trace.write_text("0 recv 1 0 8\n1 recv 0 0 8\n2 barrier\n3 compute 1\n")
    stderr = rankscope("replay", trace, status=3).stderr
    assert "Deadlock: ranks 0-1 wait for each other." in stderr
