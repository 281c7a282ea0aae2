"""The views, on made-up paths whose answers are known."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from profiles.examples import made_up

from rankscope.errors import InputError
from rankscope.profile.annotation import annotate
from rankscope.profile.capture import Capture, folded
from rankscope.profile.comparison import compare_profiles
from rankscope.profile.model import Profile
from rankscope.profile.queries import find_scopes, loops_around
from rankscope.profile.regions import imbalances, regions
from rankscope.profile.storage import from_json, to_json
from rankscope.profile.trees import bottom_up, hot_path, top_down
from rankscope.report import profile as text
from rankscope.report.comparison import comparison_text
from rankscope.report.scopes import shortened
from rankscope.report.tree import walk

SOLVER = {
    "main L3 4 > solve L10 V11 12": [40, 40, 100],
    "main L3 4 > solve L10 13 norm 30": [10, 10, 10],
    "main L3 4 > solve L10 14 > solve 15": [5, 5, 5],
    "main L3 5 > MPI_Wait > poll": [65, 65, 5],
    "? solve 15": [0, 0, 40],
}


@pytest.fixture(scope="module")
def solver():
    return made_up(SOLVER, text={11: "for (i...)", 12: "x[i] += y[i];"})


def flat(profile):
    counts = {}
    for row in profile.flat():
        key = row.name if row.kind in ("procedure", "inline") else (row.kind, row.line)
        counts[key] = row.samples, round(row.exclusive * profile.samples)
    return counts


def test_flat_costs_count_recursion_once(solver):
    costs = flat(solver)
    assert (solver.samples, solver.complete_stacks) == (400, 0.9)
    assert costs["main"] == (360, 0)
    assert costs["solve"] == (265, 265)
    assert costs["norm"] == (30, 30)
    assert costs["MPI_Wait"] == (135, 0)
    assert costs["loop", 10] == (225, 30)
    assert costs["loop", 11] == (180, 180)
    assert costs["statement", 13] == (30, 0)
    assert costs["statement", 15] == (55, 55)


def test_rows_spread_over_ranks(solver):
    loop = solver.flat("loop")[0]
    assert (loop.line, loop.vectorised, loop.vector_bits) == (11, True, 256)
    assert (loop.minimum, loop.mean, loop.maximum) == (0.4, 0.6, 1.0)
    assert (loop.minimum_rank, loop.maximum_rank) == (0, 2)
    assert all(isinstance(x, str | int | float | None) for x in loop)


def test_chosen_ranks(solver):
    chosen = solver.only("1-2")
    assert flat(chosen)["loop", 11] == (140, 140)
    assert chosen.flat("loop")[0].minimum_rank == 1
    assert solver.only("0").complete_stacks == 1
    with pytest.raises(InputError, match=r"no ranks 3-4\n.*are 0-2"):
        solver.only("2-4")


def test_top_down_and_the_hot_path(solver):
    main, partial = top_down(solver)
    assert (partial.scope.name, partial.samples) == ("[partial stacks]", 40)
    path = [
        (x.scope.kind[0], x.scope.line, x.samples) for x in hot_path([partial, main])
    ]
    assert path == [
        *[("p", 1, 360), ("l", 3, 360), ("p", 1, 225)],
        *[("l", 10, 225), ("l", 11, 180), ("s", 12, 180)],
    ]
    solve, wait = main.children[0].children
    assert (solve.call.line, wait.call.line, wait.is_mpi_call) == (4, 5, True)
    assert solve.row.exclusive == 210 / 400
    assert wait.seconds_by_rank() == {0: 0.65, 1: 0.65, 2: 0.05}


def test_bottom_up_divides_among_callers(solver):
    solve = bottom_up(solver)[0]
    assert (solve.scope.name, solve.samples) == ("solve", 265)
    callers = [
        (x.scope.name, x.call and x.call.line, x.samples) for x in solve.children
    ]
    assert callers == [("main", 4, 225), ("[partial stacks]", None, 40)]


def test_the_summary(solver):
    assert text.summary_text(solver).splitlines() == [
        "400 samples by perf_event at 100 Hz: 4 s of CPU time in ranks 0-2",
        "90.0% complete stacks, 0 lost",
        "",
        "Hot path",
        "  90.0%  main",
        "  90.0%   loop at a.c:3",
        "  56.2%    solve  (from a.c:4)",
        "  56.2%     loop at a.c:10",
        "  45.0%      loop at a.c:11",
        "  45.0%       a.c:12",
        "",
        "Top loops, without their inner loops and MPI",
        "  45.0%  loop at a.c:11 in solve  [vectorised, 256-bit]",
        "  11.2%  loop at a.c:10 in solve  [not vectorised]",
        "",
        "Inside MPI: 33.8%",
        "  33.8%  MPI_Wait at a.c:5 in main",
        "",
        "Worst imbalance",
        "  loop at a.c:11 in solve",
        "  rank 2 spends 1 s there, 1.67 times the mean of 600 ms",
    ]


def test_chance_is_not_imbalance():
    even = made_up(
        {"main L3 4": [100, 112, 95, 104], "main 5 > MPI_Wait": [0, 0, 0, 90]}
    )
    assert imbalances(even, regions(even)) == []


def test_annotated_source(solver):
    (file,) = annotate(solver, "src/a.c")
    lines = {line.number: line for line in file.lines}
    assert lines[12][1:4] == ("x[i] += y[i];", 0.45, 0.45)
    assert lines[4][1:4] == (None, 225 / 400, 0)
    assert lines[11].loop.vectorised
    assert "for (i...)    [loop: 45.0%, vectorised" in text.source_text(solver, [file])
    with pytest.raises(InputError, match=r"Did you mean 'a\.c'"):
        annotate(solver, "aa.c")


def test_lines_names_and_globs_stand_for_scopes(solver):
    assert [(x.kind, x.line) for x in find_scopes(solver, "a.c:11")] == [("loop", 11)]
    assert [x.name for x in find_scopes(solver, "no*")] == ["norm"]
    qualified = made_up({"md::Pair::compute(int) 4": [1]})
    for name in "compute", "Pair::compute", "md::Pair::compute":
        assert len(find_scopes(qualified, name)) == 1
    assert [x.kind for x in find_scopes(solver, "a.c:2")] == ["inline"]
    with pytest.raises(InputError, match="Did you mean 'solve'"):
        find_scopes(solver, "slove")


def test_callers_loops_count_only_where_all_paths_agree():
    paths = [
        "main L3 L4 5 > send L8 9",
        "main L3 L6 7 > send L8 9",
        "main L3 2 > f L20 21",
    ]
    capture = made_up(dict.fromkeys(paths, (1,))).capture
    nests = [[loop.line for loop in nest] for nest in loops_around(capture).values()]
    assert nests == [[3, 4], [8], [3, 6], [3], [3, 20]]


def test_a_call_with_no_samples_is_in_the_loops_around_its_procedure():
    capture = made_up({"main L3 4 > send 7": [1], "? send L8 9": [0]}).capture
    *_, nest = loops_around(capture).values()
    assert [loop.line for loop in nest] == [3, 8]


def changes(comparison):
    return {x.line: round(x.change, 6) for x in comparison.changes}


def test_a_change_is_charged_to_loops_that_an_edit_has_moved():
    before = made_up({"f L3 4": [100], "f L6 7": [300]}, text={3: "for a", 6: "for b"})
    after = made_up(
        {"f L3 4": [50], "f L6 7": [200], "f L9 10": [1600]},
        rate=200,
        text={3: "for new", 6: "for  a", 9: "for b"},
    )
    comparison = compare_profiles(before, after)
    assert changes(comparison) == {9: 5.0, 3: 0.25, 6: 0.0}
    first, _, _, largest, *_ = comparison_text(comparison).splitlines()
    assert first == "CPU time of the mean rank: 4 s in A, 9.25 s in B (+131.2%)"
    assert largest.endswith("loop at a.c:9 in f")


def test_scaling_loss():
    two = made_up({"f L3 4": [400] * 2, "f L6 7": [50] * 2})
    four = made_up(
        {"f L3 4": [200] * 4, "f L6 7": [50] * 4, "f 8 > MPI_Bcast": [50] * 4}
    )
    strong, weak = compare_profiles(two, four), compare_profiles(two, four, weak=True)
    assert (strong.measure, strong.loss) == ("strong scaling", 0.25)
    assert changes(strong) == {8: 2.0, 6: 1.0, 3: 0.0}
    assert changes(weak) == {3: -2.0, 8: 0.5, 6: 0.0}
    assert "MPI_Bcast at a.c:8 in f" in comparison_text(strong)
    assert "No change is larger" in comparison_text(compare_profiles(two, two))


def test_long_names_lose_their_least_telling_parts():
    arguments = "std::vector<double, std::allocator<double> >"
    assert shortened(f"Grid::smooth({arguments}, {arguments})") == "Grid::smooth(…)"
    assert shortened(f"map<{arguments}, {arguments}>::at(int)") == "map<…>::at(…)"
    assert shortened(f"void send<int>({arguments}, int*)") == "send<int>(…)"
    assert shortened("operator<(int, int)") == "operator<(int, int)"


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_folding_keeps_every_site_and_invents_no_call(path):
    kept = folded(path)
    assert set(kept) == set(path)
    assert set(pairwise(kept)) <= set(pairwise(path))
    assert (kept[0], kept[-1]) == (path[0], path[-1])
    assert len(kept) <= 15


_FRAMES = st.sampled_from(["f 1", "f L2 3", "f L2 V4 5", "g 6 h L7 8", "g", "MPI_Recv"])
_PATHS = st.lists(_FRAMES, min_size=1, max_size=6).map(" > ".join)
_COUNTS = st.lists(st.integers(1, 1 << 20), min_size=3, max_size=3)
profiles = st.dictionaries(_PATHS, _COUNTS, min_size=1, max_size=8).map(made_up)


@given(profiles)
def test_views_agree_with_one_another(profile):
    assert sum(x.exclusive for x in profile.flat("procedure")) == pytest.approx(1)
    assert sum(x.row.exclusive for x in regions(profile)) == pytest.approx(1)
    assert all(0 <= x.exclusive <= x.inclusive <= 1 for x in profile.flat())
    assert {x.row for x in bottom_up(profile)} == set(
        profile.flat("procedure", "loop", "inline")
    )
    roots = top_down(profile)
    assert sum(root.samples for root in roots) == profile.samples
    for visit in walk(roots, children=lambda node: node.children):
        assert sum(x.samples for x in visit.node.children) <= visit.node.samples


@given(profiles, profiles)
def test_changes_add_up_and_so_do_merged_captures(one, other):
    comparison = compare_profiles(one, other)
    total = sum(each.change for each in comparison.changes)
    assert total == pytest.approx(comparison.after - comparison.before, abs=1e-6)
    twice = Capture(one.capture.rate)
    for _ in range(2):
        twice.merge(from_json(json.loads(json.dumps(to_json(one.capture)))))
    assert [x[:6] for x in Profile(twice).flat()] == [x[:6] for x in one.flat()]
    assert Profile(twice).samples == 2 * one.samples
