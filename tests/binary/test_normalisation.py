"""Each step of normalisation does its job, can be skipped, and loses no address."""

import random

import pytest
from binary.building import (
    assert_partition,
    from_source,
    library,
    nest,
    procedure,
    scopes,
    structure,
)
from binary.marks import REFERENCE

from rankscope.binary.options import STEPS


def test_copies_of_a_loop_are_merged():
    binary = library("nests.c")
    (loop,) = scopes(procedure(structure(binary), "saxpy"), "loop")
    apart = nest(procedure(structure(binary, "copies"), "saxpy"))
    assert apart == [(74, [])] * loop.copies
    assert loop.copies > 1


@pytest.mark.parametrize("family", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("name", "loops"),
    [
        ("side_by_side", [(148, []), (148, [])]),
        ("nest_on_one_line", [(153, [(153, [])])]),
        ("two_from_a_macro", [(163, []), (163, [])]),
        ("nest_from_a_macro", [(168, [(168, [])])]),
    ],
)
def test_different_loops_on_one_line_stay_apart(family, name, loops):
    assert nest(procedure(structure(library("forms.c", family)), name)) == loops


def test_the_unsafe_merge_fuses_loops_that_share_a_line():
    found = structure(library("forms.c"), unsafe_merge=True)
    assert nest(procedure(found, "side_by_side")) == [(148, [])]


def test_a_nest_made_from_one_loop_is_merged():
    binary, name = library("regions.c"), "uneven [OpenMP region]"
    merged = structure(binary, "runtime_loops")
    assert nest(procedure(merged, name)) == [(28, [(30, [])])]
    apart = structure(binary, "runtime_loops", "nests")
    assert nest(procedure(apart, name)) == [(28, [(28, [(30, [])])])]


def test_the_compare_and_swap_of_a_reduction_is_no_source_loop():
    binary, name = library("regions.c"), "norm2 [OpenMP region]"
    assert nest(procedure(structure(binary), name)) == [(19, [])]
    assert len(nest(procedure(structure(binary, "runtime_loops"), name))) == 2


def test_a_line_is_one_statement_in_its_deepest_loop():
    def copies_of_line_9(*skipped):
        found = procedure(structure(library("nests.c"), *skipped), "matmul")
        return [each for each in scopes(found, "statement") if each.line == 9], found

    (only,), found = copies_of_line_9()
    for start, _ in only.ranges:
        assert [each.line for each in found.scopes_at(start)] == [4, 6, 7, 9, 9]
    assert len(copies_of_line_9("statements")[0]) > 1


def test_empty_scopes_are_dropped():
    def empty(*skipped):
        found = structure(library("nests.c"), *skipped)
        return [s for each in found.procedures for s in each.walk() if not s.ranges]

    assert not empty()
    assert empty("empty_scopes")


SPLIT = """
void report(int);
void guarded(int *p) {
    if (!p)
        return;
    report(p[0]); report(p[1]); report(p[2]); report(p[3]);
    report(p[4]); report(p[5]); report(p[6]); report(p[7]);
}
int sum_tree(int n) {
    return n < 2 ? n : sum_tree(n - 1) * sum_tree(n - 2) + 1;
}
void user(int *p) { guarded(p); guarded(p + 1); report(0); }
"""


def test_false_inlined_calls_are_dissolved_and_recursive_ones_kept(tmp_path):
    flags = ["-fvisibility=hidden", "-O3", "--param=max-inline-insns-auto=200"]
    binary = from_source(tmp_path, SPLIT, *flags)

    def inlined(name, *skipped):
        found = structure(binary, *skipped).procedures
        return [s for p in found if p.link_name == name for s in scopes(p, "inline")]

    assert [each.name for each in inlined("guarded", "false_inlines")] == ["guarded"]
    assert not inlined("guarded")
    assert len(inlined("sum_tree")) == len(inlined("sum_tree", "false_inlines")) > 0


@pytest.mark.parametrize("seed", range(20))
def test_every_byte_is_in_one_statement_whatever_the_options(seed):
    choose = random.Random(seed)
    skipped = [step for step in STEPS if choose.random() < 0.3]
    switches = ("irreducible_loops", "forward_substitution", "unsafe_merge")
    options = {name: choose.random() < 0.5 for name in switches}
    assert_partition(structure(library(REFERENCE[seed % 5]), *skipped, **options))
