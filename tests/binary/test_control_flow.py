"""Procedures and flow graphs: tables, tail calls, final calls, pads and cold parts."""

import shutil

import pytest
from binary.building import (
    assert_partition,
    from_source,
    library,
    nest,
    procedure,
    run,
    scopes,
    shape,
    structure,
)

from rankscope.binary.elf import ElfFile
from rankscope.binary.options import STEPS
from rankscope.binary.structure import Analyser

BUILDS = [
    ("gcc", ("-O2",)),
    ("gcc", ("-O0",)),
    ("clang", ("-O2",)),
    ("aarch64", ("-O2",)),
]


def blocks(binary, name):
    with ElfFile(binary) as elf:
        analyser = Analyser(elf)
        return analyser.blocks(analyser.symboliser.symbols.find(name).address)


@pytest.mark.parametrize(("family", "flags"), BUILDS)
def test_loops_behind_jump_tables(family, flags):
    control = structure(library("control.c", family, flags))
    assert nest(procedure(control, "interpret")) == [(13, [(21, [])])]
    assert nest(procedure(control, "masked_dispatch")) == [(35, [(43, [])])]
    forms = structure(library("forms.c", family, flags))
    assert nest(procedure(forms, "unbounded")) == [(129, [(135, [])])]


CASES = " ".join(f"case {n}: {'ab'[n % 2]}({n * n}); a(k); break;" for n in range(24))
SWITCH = (
    f"void a(int), b(int); void pick(unsigned k) {{ switch (k) {{ {CASES} }} b(0); }}"
)


@pytest.mark.parametrize("compiler", ["gcc", "clang", "aarch64-linux-gnu-gcc"])
def test_a_table_has_just_its_cases(tmp_path, compiler):
    binary = from_source(tmp_path, SWITCH, "-O1", compiler=compiler)
    assert max(len(successors) for *_, successors in blocks(binary, "pick")) == 24


def test_a_table_of_absolute_addresses(tmp_path):
    (tmp_path / "main.c").write_text(
        SWITCH + "__attribute__((noipa)) void a(int k) {}\n"
        "__attribute__((noipa)) void b(int k) {}\nint main() {}"
    )
    run("gcc", "-O1", "-fno-pie", "-no-pie", "main.c", cwd=tmp_path)
    assert max(len(each[2]) for each in blocks(tmp_path / "a.out", "pick")) == 24


def test_tail_calls_make_no_loop():
    found = structure(library("control.c"))
    assert [nest(procedure(found, name)) for name in ("ping", "pong")] == [[], []]


FINAL_CALL = """
.text
.globl spin
.type spin, @function
spin:
    jmp 2f
1:  call %s
2:  test %%edi, %%edi
    jnz 1b
    ret
.size spin, .-spin
.type fatal, @function
fatal:
    call exit@PLT
.size fatal, .-fatal
.type to_fatal, @function
to_fatal:
    jmp fatal
.size to_fatal, .-to_fatal
.type back, @function
back:
    ret
.size back, .-back
.section .note.GNU-stack, ""
"""


@pytest.mark.parametrize(
    ("callee", "loops"),
    [
        ("abort@PLT", 0),
        ("*abort@GOTPCREL(%rip)", 0),
        ("_ZSt20__throw_length_errorPKc@PLT", 0),
        ("fatal", 0),
        ("to_fatal", 0),
        ("puts@PLT", 1),
        ("back", 1),
    ],
)
def test_only_a_call_that_returns_closes_a_cycle(tmp_path, callee, loops):
    binary = from_source(tmp_path, FINAL_CALL % callee, name="spin.s")
    assert len(nest(procedure(structure(binary), "spin"))) == loops


@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_a_loop_behind_a_landing_pad(family):
    found = structure(library("templates.cpp", family))
    assert nest(procedure(found, "run_jobs(int)")) == [(105, [(109, [])])]


def test_a_cold_part_belongs_to_its_parent():
    found = structure(library("control.c"))
    parent = procedure(found, "with_cold_part")
    assert len(parent.ranges) == 2
    assert nest(parent) == [(111, [(114, [])])]
    assert not [each for each in found.procedures if ".cold" in (each.link_name or "")]


def test_irreducible_loops_are_marked_or_dropped():
    binary = library("control.c")
    found = structure(binary)
    assert nest(procedure(found, "two_doors"), lambda x: x.irreducible) == [(True, [])]
    assert not scopes(procedure(found, "interpret"), "loop")[0].irreducible
    assert not nest(procedure(structure(binary, irreducible_loops=False), "two_doors"))


@pytest.mark.parametrize("name", ["control.c", "templates.cpp"])
def test_a_stripped_binary_has_the_same_procedures_and_loops(tmp_path, name):
    stripped = shutil.copy(library(name), tmp_path)
    run("strip", stripped)
    bare, whole = structure(stripped, *STEPS), structure(library(name), *STEPS)
    assert_partition(bare)
    for each in whole.procedures:
        if each.file:
            twin = bare.procedure_at(each.entry)
            assert (twin.ranges, shape(twin)) == (each.ranges, shape(each)), each
            assert twin.name in (each.name, f"<unknown procedure> {each.entry:#x}")


def test_the_plt_is_no_cold_part_of_the_start_up_code(tmp_path):
    (tmp_path / "main.c").write_text('int puts(const char *); int main() { puts(""); }')
    run("gcc", "-s", "main.c", cwd=tmp_path)
    assert {len(each.ranges) for each in structure(tmp_path / "a.out").procedures} == {
        1
    }


def test_call_targets_divide_code_without_symbols_or_unwind_tables(tmp_path):
    binary = library("control.c", flags=("-O2", "-fno-asynchronous-unwind-tables"))
    stripped = shutil.copy(binary, tmp_path)
    run("strip", stripped)
    entry = procedure(structure(binary), "weigh").entry
    found = structure(stripped).procedure_at(entry)
    assert (found.entry, shape(found)) == (entry, [[]])


def test_a_binary_without_a_section_table(tmp_path):
    image = bytearray(library("nests.c").read_bytes())
    image[40:48], image[60:64] = bytes(8), bytes(4)
    (tmp_path / "bare.so").write_bytes(image)
    entry = procedure(structure(library("nests.c")), "matmul").entry
    assert shape(structure(tmp_path / "bare.so").procedure_at(entry)) == [[[[]]]]


@pytest.mark.parametrize("family", ["gcc", "aarch64"])
def test_plt_stubs_are_named(family):
    binary = library("control.c", family)
    stub = procedure(structure(binary), "emit@plt")
    with ElfFile(binary) as elf:
        assert Analyser(elf).symboliser.callee(stub.entry) == "emit"
