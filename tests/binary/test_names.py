"""Canonical names, alone and as structure and stack frames show them."""

import os
import sys

import pytest
from binary.building import from_source, library, procedure, run, scopes, structure

from rankscope.binary.elf import ElfFile
from rankscope.binary.names import Canonicaliser, cilk
from rankscope.binary.structure import recover
from rankscope.binary.symbolise import Symboliser


@pytest.mark.parametrize(
    ("link_name", "language", "name"),
    [
        ("f.isra.0", "c", "f"),
        ("f.constprop.3.isra.0", "c", "f"),
        ("f.part.0.lto_priv.0.cold", "c", "f"),
        ("f.cold.1", "c", "f"),
        ("f.localalias", "c", "f"),
        ("f.llvm.123456789", "c", "f"),
        ("f.partial", "c", "f.partial"),
        ("f._omp_fn.2", "c", "f [OpenMP region]"),
        ("f._omp_fn.2.cold", "c", "f [OpenMP region]"),
        ("_Z1fi.omp_outlined.3", "c++", "f(int) [OpenMP region]"),
        (".omp_outlined..7", "c", ".omp_outlined..7"),
        ("_Z1fi.cold", "", "f(int)"),
        ("_ZN1AC2Ev", "", "A::A()"),
        ("_Zbroken", "", "_Zbroken"),
        ("__heat_MOD_step", "", "heat::step"),
        ("__heat_MOD_step._omp_fn.0", "fortran", "heat::step [OpenMP region]"),
        ("heat_mp_step_", "fortran", "heat::step"),
        ("count_hot_", "fortran", "count_hot"),
        ("count_hot_", "c", "count_hot_"),
        ("count_hot_", "", "count_hot_"),
        ("sweep.0", "fortran", "sweep"),
        ("mt_rand", "c", "mt_rand"),
        ("_cilk_fib_slow", "c", "_cilk_fib_slow"),
    ],
)
def test_the_default_rules(link_name, language, name):
    assert Canonicaliser()(link_name, language) == name


def test_a_fortran_main_program_takes_its_declared_name():
    assert Canonicaliser()("MAIN__", "fortran", "ocean") == "ocean"


@pytest.mark.parametrize(
    ("link_name", "name"),
    [
        ("fib", "fib"),
        ("_cilk_fib_slow", "fib"),
        ("_cilk_fib_slow.part.0", "fib"),
        ("_cilk_fib_import", "fib"),
        ("mt_fib", "fib"),
        ("_cilk_fib_sum_inlet", "fib_sum"),
        ("_cilk_fib_sum_inlet_fast", "fib_sum"),
        ("_cilk_fib_sum_inlet_slow", "fib_sum"),
        ("_cilk_cilk_main_import", "invoke_main_slow"),
        ("_cilk_cilk_main_slow", "cilk_main"),
        ("_cilk__slow", "_cilk__slow"),
        ("_cilk_other", "_cilk_other"),
        ("mt_", "mt_"),
    ],
)
def test_cilks_rules(link_name, name):
    assert Canonicaliser().then(cilk)(link_name) == name


@pytest.mark.parametrize(
    ("other", "names"),
    [("plain", {"mt_rand", "plain"}), ("_cilk_f_slow", {"rand", "f"})],
)
def test_cilks_rules_apply_only_to_a_cilk_program(tmp_path, other, names):
    source = f"int mt_rand(void) {{ return 4; }} int {other}(void) {{ return 5; }}"
    found = structure(from_source(tmp_path, source))
    assert {each.name for each in found.procedures if each.file} == names


def test_a_rule_of_ones_own_names_procedures_inlined_calls_and_frames(tmp_path):
    names = Canonicaliser().then(lambda name: name._replace(text=name.text.upper()))
    binary = library("nests.c")
    recover(binary, cache=tmp_path)
    found = procedure(recover(binary, names=names, cache=tmp_path), "POWER_METHOD")
    assert {each.name for each in scopes(found, "inline")} == {"MATVEC", "DOT"}
    with ElfFile(binary) as elf:
        frames = Symboliser(elf, names).frames(scopes(found, "loop")[2].entry)
    assert [each.function for each in frames] == ["POWER_METHOD", "MATVEC", "DOT"]


@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_regions_are_tied_to_their_parents(family):
    binary = library("regions.c", family)
    regions = [each for each in structure(binary).procedures if each.parent]
    assert sorted((each.line, each.parent) for each in regions) == [
        (6, "smooth"),
        (18, "norm2"),
        (27, "uneven"),
        (38, "relax"),
        (56, "three_phases"),
        (59, "three_phases"),
        (80, "evaluate"),
        (87, "in_background"),
    ]
    with ElfFile(binary) as elf:
        for each in regions:
            assert Symboliser(elf).frames(each.entry)[0].function == each.name


def test_fortran_procedures():
    names = {each.name for each in structure(library("heat.f90")).procedures}
    assert {"heat::step", "heat::step3d [OpenMP region]", "count_hot"} <= names


OWN_ALLOCATOR = r"""
#include <string.h>
#include <unistd.h>
void __libc_free(void *);
void free(void *block) {
    if (block && !strncmp(block, "probe::f()", 11))
        write(1, "freed", 5);
    __libc_free(block);
}
"""


def test_a_demangled_name_goes_back_to_a_preloaded_allocator(tmp_path):
    """Under jemalloc or tcmalloc, libc's own free would abort."""
    preload = {"LD_PRELOAD": str(from_source(tmp_path, OWN_ALLOCATOR))}
    script = "from rankscope.binary.names import demangle; demangle('_ZN5probe1fEv')"
    assert run(sys.executable, "-c", script, env=os.environ | preload) == "freed"
