"""Reading traces: their layouts, their dialects, and what is wrong with them."""

import gzip
import random

import pytest
from replay.replays import merged, random_lines, replay, write

import rankscope
from rankscope.trace.export import Exporter

CURRENT = (
    "0 init 1; 0 irecv 1 0 9000 1; 0 isend 1 0 70000; 0 wait 0 1 0; 0 compute 1e6;"
    "0 wait 1 0 0; 0 alltoall 30 30; 0 allreduce 32 5000 1; 0 finalize;"
    "1 init 1; 1 recv 0 0 70000; 1 send 0 0 9000 1;"
    "1 alltoall 30 30; 1 allreduce 32 5000 1; 1 finalize"
)
LEGACY = (
    "0 init 1; 0 Irecv 1 9000 1; 0 Isend 1 70000; 0 wait; 0 compute 1e6;"
    "0 wait; 0 allToAll 30 30; 0 allReduce 32 5000 1; 0 finalize;"
    "1 init 1; 1 recv 0 70000; 1 send 0 9000 1;"
    "1 allToAll 30 30; 1 allReduce 32 5000 1; 1 finalize"
)


@pytest.fixture
def expected(tmp_path):
    return replay(tmp_path, CURRENT)


def per_rank(folder, name="{}.txt"):
    lines = [line.strip() for line in CURRENT.split(";")]
    return [
        write(
            folder,
            ";".join(line for line in lines if line[0] == rank),
            name.format(rank),
        )
        for rank in "01"
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b" ", b" \t "),
        lambda text: b"# caf\xe9\n\n" + text.replace(b"\n", b"  # note 1\n \n"),
        lambda text: text.rstrip(),
        lambda text: text.replace(b"30 30", b"3e1 30.9"),
        lambda text: b"#" * 200_000 + b"\n" + text,
        gzip.compress,
    ],
)
def test_files_as_people_save_them(tmp_path, expected, change):
    path = tmp_path / "mon répertoire" / "trace 1.txt"
    path.parent.mkdir()
    path.write_bytes(change((tmp_path / "trace.txt").read_bytes()))
    assert replay(tmp_path, path) == expected


def test_a_list_finds_files_beside_it_or_in_the_working_folder(
    tmp_path, expected, monkeypatch
):
    per_rank(tmp_path / "run", "2027 été/{}.txt")
    listing = write(tmp_path / "run", "# ranks; 2027 été/0.txt; 2027 été/1.txt", "list")
    assert replay(tmp_path, listing) == expected
    monkeypatch.chdir(tmp_path / "run")
    assert replay(tmp_path, listing.rename(tmp_path / "list")) == expected
    assert replay(tmp_path, write(tmp_path, "trace.txt", "one")) == expected


def test_a_folder_of_gzipped_files_among_others(tmp_path, expected):
    for path in per_rank(tmp_path / "run"):
        path.with_suffix(".txt.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    listing = write(tmp_path / "run", "0.txt; 1.txt", "list.txt")
    assert replay(tmp_path, tmp_path / "run") == expected == replay(tmp_path, listing)


def test_a_listed_file_gives_only_its_own_rank(tmp_path, expected):
    result = replay(tmp_path, write(tmp_path, "trace.txt; trace.txt", "list"))
    assert result.rank_finish == expected.rank_finish
    assert result.warnings == ["skipped 15 lines found in the file of another rank"]


def test_the_legacy_dialect_is_recognised(tmp_path, expected):
    assert replay(tmp_path, LEGACY) == expected


def test_waits_that_name_process_ids_are_recognised(tmp_path, expected):
    pids = CURRENT.replace("wait 0 1", "wait 1 2").replace("wait 1 0", "wait 2 1")
    assert replay(tmp_path, pids) == expected


@pytest.mark.parametrize(
    ("old", "new", "dialect"),
    [
        ("allGatherV 9 9 9 9 0 9 18 1 1", "allgatherv 9 9 9 9 1 1", None),
        ("allgatherv 9 9 9 9 1 1 0 9 18", "allgatherv 9 9 9 9 1 1", None),
        ("allgatherv 9 9 9 9 0 9 18", "allgatherv 9 9 9 9", None),
        (
            "allToAllV 27 9 9 9 0 9 18 27 9 9 9 0 9 18 0 0",
            "alltoallv 0 9 9 9 0 9 9 9 0 0",
            None,
        ),
        ("allReduce 90 1e6 17", "allreduce 90 1e6", None),
        ("allReduce 90 1e6", "reduce 90 1e6; R bcast 90", "3.9"),
    ],
)
def test_older_forms_of_collectives(tmp_path, old, new, dialect):
    def on_three_ranks(line, dialect=None):
        trace = ";".join(f"R {line}".replace("R ", f"{rank} ") for rank in range(3))
        return replay(tmp_path, trace, dialect=dialect).rank_finish

    assert on_three_ranks(old, dialect) == on_three_ranks(new)


def test_the_oldest_wait_sees_only_receives(tmp_path):
    trace = "0 Irecv 1 8; 0 Isend 1 1e9; 0 wait; 0 sleep 20; 1 send 0 8; 1 recv 0 1e9"
    assert replay(tmp_path, trace, dialect="3.9").simulated_time < 21
    assert replay(tmp_path, trace).simulated_time > 28


@pytest.mark.parametrize(
    ("trace", "readings"),
    [
        ("0 send 1 100000 0; 1 recv 0 100000 0", {"current": 0, "legacy": 800_000}),
        ("0 allgatherv 4 4 4 0 4; 1 allgatherv 4 4 4 0 4", {"current": 64, "2013": 8}),
    ],
)
def test_an_ambiguous_trace_needs_the_option(tmp_path, trace, readings):
    with pytest.raises(rankscope.InputError, match=r"(?s)trace.txt:1: .*--dialect"):
        replay(tmp_path, trace)
    for dialect, size in readings.items():
        assert replay(tmp_path, trace, dialect=dialect).message_bytes == size


def test_one_telling_line_decides_the_whole_trace(tmp_path):
    trace = "0 send 1 100000 0; 1 recv 0 100000 0;"
    assert replay(tmp_path, trace + "1 waitAll").message_bytes == 800_000
    assert replay(tmp_path, trace + "0 send 1 5 7; 1 recv 0 5 7").message_bytes == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 comptue 1", "unknown action 'comptue'\n  Did you mean 'compute'"),
        ("0 send 2 0 10 6", "the peer 2 is out of range"),
        ("0 recv -7 0 10 6", "the peer -7 is out of range"),
        ("0 send -555 0 10 6", "a send cannot use a wildcard"),
        ("0 send 1 -3 10 6", "the tag -3 is negative"),
        ("0 send 1 0 -10 6", "the amount is negative"),
        ("0 send 1 0 10 99", "unknown datatype code 99"),
        ("0 send 1.5 0 10 6", "'1.5' is not a rank"),
        ("0 compute -1", "the amount is negative"),
        ("0 compute nan", "'nan' is not finite"),
        ("0 compute 1e300", "the amount is past the limit"),
        ("0 sleep 0,5", "'0,5' is not a number"),
        ("0 compute", "too few arguments for compute"),
        ("0 bcast 1 2", "the root 2 is out of range"),
        ("0 reduce 1 -5", "the amount '-5' is negative"),
        ("0 bcast 1e20", "a count is past the limit"),
        ("0 alltoallv 1 1 1 1", "too few arguments for alltoallv"),
        ("0 wait 1 0 3", "no open request fits"),
        ("compute 5", "expected a rank and an action"),
        ("9999999999 init", "rank 9999999999 is past the limit"),
        ("1 recv 0 0 9 6; 0 send 1 0 10 6", "this receive takes 9 bytes"),
        ("1 recv 0 0 10 1; 0 send 1 0 10 5", "this receive has datatype 1"),
        ("0 waitAll; 0 send 1 0 1 1", None),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(rankscope.InputError) as caught:
        replay(tmp_path, f"0 init; 1 init; {line}")
    assert caught.value.remedy
    if message is None:
        assert "mixes dialects" in caught.value.cause
    else:
        assert str(caught.value).startswith(f"{tmp_path}/trace.txt:3: {message}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"0 init\n2 init\n", "no actions for rank 1"),
        (b"missing.txt\n", "bad:1: cannot find 'missing.txt'"),
        ("0 init\n".encode("utf-16"), "not a text trace"),
        (gzip.compress(b"0 init\n" * 99)[:-9], "damaged"),
        (gzip.compress(b"0" * (40 << 20), 1), "longer than the limit"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(rankscope.InputError, match=message):
        replay(tmp_path, tmp_path / "bad")


def test_a_rank_in_two_files_is_refused(tmp_path):
    per_rank(tmp_path / "run")
    per_rank(tmp_path / "run", "{} copy.txt")
    with pytest.raises(rankscope.InputError, match="rank 0 also has actions in"):
        replay(tmp_path, tmp_path / "run")


@pytest.mark.parametrize("seed", range(20))
def test_what_is_written_reads_back(tmp_path, seed):
    rng = random.Random(seed)
    original = write(
        tmp_path, merged(random_lines(rng, rng.randint(2, 5), 60)), "first"
    )
    text = "".join(Exporter(rankscope.read_trace(original)).merged())
    copy = tmp_path / "second"
    copy.write_text(text)
    assert replay(tmp_path, copy) == replay(tmp_path, original)
    assert "".join(Exporter(rankscope.read_trace(copy)).merged()) == text


def test_damaged_traces_give_a_result_or_an_error(tmp_path):
    rng = random.Random(1)
    words = [
        *b"-1 -555 -666 -444 1e308 2147483648 0 1 2 60 wait test \xff #".split(),
        b"\n",
    ]
    sources = [CURRENT, LEGACY, merged(random_lines(rng, 3, 25))]
    outcomes = set()
    for _ in range(1000):
        fields = rng.choice(sources).replace(";", " \n ").encode().split(b" ")
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(fields))
            fields[start : start + rng.randrange(3)] = rng.sample(
                words, rng.randrange(2)
            )
        (tmp_path / "fuzzed").write_bytes(b" ".join(fields))
        try:
            outcomes.add(type(rankscope.replay(tmp_path / "fuzzed")))
        except rankscope.RankscopeError as error:
            outcomes.add(type(error))
    assert outcomes == {
        rankscope.ReplayResult,
        rankscope.InputError,
        rankscope.DeadlockError,
    }
