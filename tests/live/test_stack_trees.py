"""Merging, printing and saving, on made-up stacks."""

import json
import operator
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rankscope

from rankscope.binary.expressions import (
    Machine,
    Operation,
    Piece,
    UnknownValueError,
    evaluate,
    locate,
)
from rankscope.binary.signatures import without_signature
from rankscope.errors import InputError
from rankscope.live import libraries, saved
from rankscope.live.host_tree import HostTree, ThreadStack
from rankscope.live.model import Frame
from rankscope.live.mpi_calls import standard_name
from rankscope.live.processes import RankProcess, marked
from rankscope.live.stacks import assemble
from rankscope.ranks import RankSet
from rankscope.report import stacks as report
from rankscope.report import tree

STORED = Path(__file__).parent / "data" / "snapshot-1.json"

frames = st.sampled_from([Frame(name, "a.c", line) for name in "fg" for line in (1, 2)])
paths = st.lists(frames, min_size=1, max_size=9).map(tuple)


def merged(stacks, hosts=1):
    trees = [HostTree() for _ in range(hosts)]
    for rank, path in enumerate(stacks):
        values = {(0, True, "int", "parity"): str(rank % 2)}
        trees[rank % hosts].add(rank, [(ThreadStack(path), values)])
    sent = [("host", json.loads(json.dumps(each.to_json()))) for each in trees]
    return assemble("1", len(stacks), sent, [])


@given(st.lists(paths, min_size=1, max_size=20), st.integers(1, 5))
def test_each_rank_is_in_the_one_class_of_its_stack(stacks, hosts):
    result = merged(stacks, hosts)
    assert len(result.classes) == len(set(stacks))
    assert {x: c.frames for c in result.classes for x in c.ranks} == dict(
        enumerate(stacks)
    )
    assert report.text(result) == report.text(merged(stacks))
    assert saved.from_json(json.loads(saved.dumps(result))) == result
    counts = [int(line.split()[-1]) for line in report.folded(result).splitlines()]
    assert sum(counts) == len(stacks)


@given(st.lists(st.sampled_from("abc"), max_size=8), st.integers(1, 30), st.text("ab"))
def test_runs_spell_the_path(cycle, times, tail):
    path = cycle * times + list(tail)
    runs = list(tree.runs(path))
    assert [x for at, n, count in runs for x in path[at : at + n] * count] == path
    assert len(runs) < 4 * len(cycle) + len(tail) + 1


def test_guides():
    roots = tree.merge([("abc", 1), ("ad", 5), ("ab", 2)], operator.add)
    lines = [
        f"{tree.guides(visit)}{visit.node.key} {visit.node.value} {visit.node.own}"
        for visit in tree.walk(roots, lambda node: node.value)
    ]
    assert lines == ["a 8 None", "├─ b 3 2", "│  └─ c 1 1", "└─ d 5 5"]


def test_ranks_at_different_depths_of_one_recursion_stay_short():
    call, leaf = Frame("descend", "a.c", 2), Frame("MPI_Recv")
    text = report.text(merged([(call,) * depth + (leaf,) for depth in (3000, 5000)]))
    assert "[this frame 3,000 times]" in text
    assert len(text.splitlines()) < 20


def test_a_deep_stack_without_recursion():
    path = tuple(Frame(f"f{depth}") for depth in range(5000))
    assert report.text(merged([path])).endswith(" f4999() at ?:?\n")


def test_names_stay_text():
    result = merged([(Frame('a;"\x1b[2J\n', "x\n.c", 1),)])
    for output in report.text(result), report.dot(result), report.folded(result):
        assert "\x1b" not in output
    assert report.folded(result) == 'a:"\\x1b[2J\\x0a 1\n'


def test_files_of_one_name_keep_their_folders():
    text = report.text(merged([(Frame("f", "/a/x.c", 1), Frame("g", "/b/x.c", 1))]))
    assert "f() at /a/x.c:1" in text


def test_a_long_set_is_cut_only_in_text():
    assert report.bracketed(RankSet(range(0, 400, 2))).endswith(",196,198,...]")


def test_the_first_format_still_opens():
    text = rankscope("stacks", "--load", STORED).stdout
    assert "ping() at pingpong_barrier.c:24\n          params\n" in text
    assert "MPI_Barrier() at ?:?  <- stuck" in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
        (lambda text: text[:300], "cut short"),
        (lambda text: text.replace('"line": 24', '"line": []'), "'line'"),
        (lambda text: text.replace('"ranks": "0"', '"ranks": "x"'), "not a rank"),
        (lambda text: text.replace('"frames": [', '"frames": [3, '), "damaged"),
        (lambda text: "[]", "not a snapshot"),
    ],
)
def test_bad_snapshots(change, cause, tmp_path):
    (tmp_path / "bad").write_text(change(STORED.read_text()))
    with pytest.raises(InputError, match=cause):
        saved.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("stacks --load x --watch", "--load and --watch"),
        ("stacks --load x --exe y", "--load and --exe"),
        ("stacks --load x --samples 0", "from 1 to"),
        ("stacks --load x -r 3-1", "ascending range"),
        ("stacks --load x --timeout nan", "positive number"),
        ("signal SIGUSR3 99999999999", "Did you mean 'USR"),
        ("padb --lstopo", "padb's --lstopo is not supported"),
        ("padb -x -Oedb=1", "-Oedb is not supported"),
        ("padb -x -Othread-id=main", "cannot be 'main'"),
        ("padb -x", "name jobs"),
    ],
)
def test_wrong_usage(words, complaint):
    assert complaint in rankscope(*words.split(), status=2).stderr


@pytest.mark.parametrize(
    "symbol",
    [
        "MPI_Recv",
        "PMPI_Recv_c",
        "ompi_recv_f",
        "pmpi_recv_",
        "MPI_RECV",
        "mpi_recv_f08ts_",
    ],
)
def test_one_call_has_one_name(symbol):
    assert standard_name(symbol) == "MPI_Recv"


def test_lookalikes_are_not_mpi():
    assert not any(map(standard_name, ["MPIR_Wait", "ompi_mpi_finalize", "mpirun"]))
    assert not any(
        map(libraries.is_mpi, ["libmpi_tools.so", "mca_solver", "libmpir.so"])
    )
    assert all(map(libraries.is_mpi, ["libmpi_gnu_91.so.12", "libmpi-0a1b2c3d.so.40"]))


@pytest.mark.parametrize(
    ("demangled", "short"),
    [
        ("a::B<int, 2>::f(a::C<int> const&) const", "a::B<int, 2>::f"),
        ("unsigned int f<void (*)(int)>(void (*)(int))", "f<void (*)(int)>"),
        ("(anonymous namespace)::f()", "(anonymous namespace)::f"),
        ("A::operator()(int) const", "A::operator()"),
        ("bool operator< <int>(A<int>, A<int>)", "operator< <int>"),
        ("operator new(unsigned long)", "operator new"),
        (
            "A::f() const::{lambda(int)#1}::operator()(int)",
            "A::f() const::{lambda(int)#1}::operator()",
        ),
        ("f(int) [OpenMP region]", "f [OpenMP region]"),
    ],
)
def test_signatures_go(demangled, short):
    assert without_signature(demangled) == short


def test_outliers():
    usual = RankProcess(0, 1, "R", 1.0, 100 << 20, 0, 0, 1, "a", 0.0, "MPI_Barrier")
    odd = [
        {"state": "D"},
        {"cpu": 0.1},
        {"memory": 1 << 30},
        {"call": ""},
        {"cpu": 0.9},
    ]
    rows = marked([usual._replace(**change) for change in odd] + [usual] * 3)
    assert [row.outliers for row in rows[:6]] == [
        ("state",),
        ("cpu",),
        ("memory",),
        ("call",),
        (),
        (),
    ]


def test_expressions():
    lit, minus, divide, stack_value, piece, skip = 0x30, 0x1C, 0x1B, 0x9F, 0x93, 0x2F
    codes = [lit, lit + 7, minus, lit + 2, divide]
    assert evaluate([*map(Operation, codes)], Machine()) == 2**64 - 3
    halves = [
        Operation(piece, 4),
        Operation(lit + 5),
        Operation(stack_value),
        Operation(piece, 2),
    ]
    assert locate(halves, Machine()) == [Piece(None, None, 4), Piece(None, 5, 2)]
    with pytest.raises(UnknownValueError):
        evaluate([Operation(skip, 2**64 - 3)], Machine())


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(0, 2**64 - 1)), max_size=8))
def test_any_expression_gives_a_word_or_is_unknown(pairs):
    expression = [Operation(0x31)] * 2 + [Operation(*pair) for pair in pairs]
    try:
        value = evaluate(expression, Machine())
    except UnknownValueError:
        return
    assert 0 <= value < 2**64
