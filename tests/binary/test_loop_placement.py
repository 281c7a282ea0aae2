"""Loops land on their own source line, whatever the compiler and the form."""

import pytest
from binary.building import from_source, library, nest, procedure, scopes, structure
from binary.marks import COMPILERS, FURTHER, PROGRAMS, REFERENCE, score


def totals(names, family, level):
    names = [name for name in names if (PROGRAMS / name).suffix in COMPILERS[family]]
    scores = {n: score(n, structure(library(n, family, (level,)))) for n in names}
    marked = sum(each.marked for each in scores.values())
    missed = sum(len(each.missed) for each in scores.values())
    return marked, missed, sum(len(each.unmarked) for each in scores.values()), scores


def test_the_reference_programs():
    marked, missed, unmarked, scores = totals(REFERENCE, "gcc", "-O2")
    assert marked == 75
    assert missed <= 2 and unmarked <= 3, scores
    assert sum(len(each.wrong_depth) for each in scores.values()) <= 2, scores


@pytest.mark.parametrize(
    ("family", "level"),
    [
        *[("gcc", level) for level in ("-O1", "-O2", "-O3")],
        ("clang", "-O2"),
        ("aarch64", "-O2"),
    ],
)
def test_other_programs_compilers_and_levels(family, level):
    marked, missed, unmarked, scores = totals(REFERENCE + FURTHER, family, level)
    assert missed <= 0.05 * marked and unmarked <= 0.08 * marked, scores


@pytest.mark.parametrize(
    ("name", "line"), [("collatz", 10), ("drain", 21), ("wait_for", 34), ("serve", 44)]
)
def test_a_loop_whose_test_is_last_in_the_middle_or_absent(name, line):
    assert nest(procedure(structure(library("forms.c")), name)) == [(line, [])]


@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_loops_whose_tests_inherit_a_line(family):
    assert score("kernels.c", structure(library("kernels.c", family))) == (
        7,
        [],
        [],
        [],
    )


@pytest.mark.parametrize(
    ("discriminator", "line"), [(0x10201, 4), (0x10203, 5), (1, 5)]
)
def test_a_vectorised_do_loop_as_gfortran_16_writes_it(tmp_path, discriminator, line):
    """Its header has no row. The second case is an array assignment."""
    code = f".loc 1 5 24 discriminator {discriminator}; 1: addpd (%rdi), %xmm0; jne 1b"
    source = f'void f(void) {{ __asm__("{code.replace("; ", r"\n")}"); }}'
    binary = from_source(tmp_path, source, "-gno-statement-frontiers", "-O0")
    assert nest(procedure(structure(binary), "f")) == [(line, [])]


def test_a_loop_is_inside_the_inlined_call_that_it_belongs_to():
    found = procedure(structure(library("nests.c")), "power_method")
    paths = [
        [(getattr(each, "name", "loop"), each.line) for each in path[1:-1]]
        for loop in scopes(found, "loop")
        if loop.line == 34
        for path in [found.scopes_at(loop.entry)]
    ]
    assert paths == [
        [("loop", 49), ("matvec", 50), ("loop", 41), ("dot", 42), ("loop", 34)],
        [("loop", 49), ("dot", 51), ("loop", 34)],
    ]


@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_a_range_loop_is_not_inside_its_iterator(family):
    found = structure(library("templates.cpp", family))
    children = procedure(found, "chain_weight(Chain const&)").children
    assert [each.line for each in children if each.kind == "loop"] == [82]


def test_without_forward_substitution_earlier_code_stretches_a_loop():
    binary = library("nests.c")
    assert nest(procedure(structure(binary), "matmul"))[0][0] == 6
    stretched = structure(binary, forward_substitution=False)
    assert nest(procedure(stretched, "matmul"))[0][0] == 5


@pytest.mark.parametrize(
    ("family", "flags", "bits"),
    [
        ("gcc", ("-O2",), 128),
        ("gcc", ("-O2", "-mavx2"), 256),
        ("gcc", ("-O2", "-mavx512f"), 512),
        ("aarch64", ("-O2",), 128),
        ("aarch64", ("-O2", "-march=armv8-a+sve"), None),
    ],
)
def test_vectorised_loops_and_their_width(family, flags, bits):
    found = structure(library("nests.c", family, flags))
    (loop,) = scopes(procedure(found, "saxpy"), "loop")
    assert (loop.vectorised, loop.vector_bits) == (True, bits)
    for name in "matmul", "hash_bytes", "insertion_sort":
        assert not any(
            each.vectorised for each in scopes(procedure(found, name), "loop")
        )
