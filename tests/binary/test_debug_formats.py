"""Every form of debug information gives the same lines and inlined calls."""

import random
import shutil
from pathlib import Path

import pytest
from binary.building import library, outline, procedure, run, scopes, structure

from rankscope.binary import libdw
from rankscope.binary.elf import ElfFile
from rankscope.binary.structure import Analyser
from rankscope.binary.symbolise import SourceFrame, Symboliser
from rankscope.errors import UnavailableError


def sampled_addresses(found):
    starts = [
        start
        for each in found.procedures
        for statement in scopes(each, "statement")
        for start, _ in statement.ranges
        if statement.line
    ]
    return random.Random(0).sample(starts, min(len(starts), 300))


def places(pairs):
    return [(Path(file).name, int(line)) for file, line, *_ in pairs]


@pytest.mark.parametrize("name", ["nests.c", "templates.cpp", "solver.f90"])
def test_lines_and_inline_chains_agree_with_elfutils(name):
    binary = library(name)
    found = structure(binary, "false_inlines")
    addresses = sampled_addresses(found)
    arguments = ["-a", "-i", "-e", binary, *map(hex, addresses)]
    answers = ("\n" + run("eu-addr2line", *arguments, package="elfutils")).split("\n0x")
    moved_into_a_loop = 0
    with ElfFile(binary) as elf:
        symboliser = Symboliser(elf)
        for address, answer in zip(addresses, answers[1:], strict=True):
            wanted = places(line.split(":") for line in answer.split()[:0:-1])
            frames = symboliser.frames(address)
            assert places((each.file, each.line) for each in frames) == wanted
            path = [
                each for each in found.scopes_at(address)[1:] if each.kind != "loop"
            ]
            chain = places((each.file, each.line) for each in path)
            assert chain[-1] == wanted[-1]
            moved_into_a_loop += chain != wanted
    assert moved_into_a_loop <= len(addresses) // 100


@pytest.mark.parametrize("family", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [("-gdwarf-4",), ("-gz",), ("-gsplit-dwarf",), ("-gsplit-dwarf", "-gdwarf-4")],
    ids=" ".join,
)
def test_versions_compression_and_split_units(family, flags):
    found = structure(library("nests.c", family, ("-O2", *flags)))
    assert not found.warnings
    assert outline(found) == outline(structure(library("nests.c", family)))


def test_a_missing_dwo_file_is_reported(tmp_path):
    (tmp_path / "f.c").write_text("int f(int x) { return x + 1; }")
    run("gcc", "-g", "-gsplit-dwarf", "-shared", "f.c", "-o", "f.so", cwd=tmp_path)
    next(tmp_path.glob("*.dwo")).unlink()
    found = structure(tmp_path / "f.so")
    assert ".dwo file" in found.warnings[0]
    assert procedure(found, "f").line == 1


def test_dwz_with_a_shared_file(tmp_path):
    binary = library("templates.cpp")
    one, two = (shutil.copy(binary, tmp_path / name) for name in ("1.so", "2.so"))
    run("dwz", "-m", "shared.debug", one, two, package="dwz", cwd=tmp_path)
    assert outline(structure(one)) == outline(structure(binary))
    shutil.copy(library("nests.c"), tmp_path / "shared.debug")
    assert "dwz" in structure(one).warnings[0]


def split(binary, folder):
    stripped, debug = folder / "lib.so", folder / "lib.debug"
    run("objcopy", "--only-keep-debug", binary, debug)
    run("objcopy", "--strip-all", binary, stripped)
    return stripped, debug


@pytest.mark.parametrize("flags", [("-O2",), ("-O2", "-Wl,--build-id=none")])
def test_a_debug_link_is_followed_only_to_the_same_build(tmp_path, flags):
    binary = library("nests.c", flags=flags)
    stripped, debug = split(binary, tmp_path)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    assert outline(structure(stripped)) == outline(structure(binary))
    run("objcopy", "--only-keep-debug", library("control.c"), debug)
    assert not structure(stripped).has_debug_info


def test_a_debug_file_is_found_by_build_id(tmp_path, monkeypatch):
    stripped, debug = split(library("nests.c"), tmp_path)
    build_id = structure(stripped).build_id
    folder = tmp_path / "debug" / ".build-id" / build_id[:2]
    folder.mkdir(parents=True)
    debug.rename(folder / f"{build_id[2:]}.debug")
    monkeypatch.setenv("RANKSCOPE_DEBUG_PATH", str(tmp_path / "debug"))
    assert outline(structure(stripped)) == outline(structure(library("nests.c")))


def test_stripped_code_is_never_given_its_neighbours_name(tmp_path):
    whole = structure(library("control.c"))
    stripped, _ = split(library("control.c"), tmp_path)
    with ElfFile(stripped) as elf:
        symboliser = Symboliser(elf)
        assert symboliser.function(procedure(whole, "digits").entry + 1) == "digits"
        unknown = [SourceFrame(None, None, None, None, False)]
        for address in procedure(whole, "weigh").entry + 1, -1, 1 << 64:
            assert symboliser.frames(address) == unknown
            assert symboliser.function(address) is None


def test_procedures_recovered_on_demand_are_the_same():
    binary = library("templates.cpp")
    whole = structure(binary)
    with ElfFile(binary) as elf:
        analyser = Analyser(elf)
        for address in sampled_addresses(whole):
            assert repr(analyser.scopes_at(address)) == repr(whole.scopes_at(address))
        assert analyser.scopes_at(1) == whole.scopes_at(1) == ()
    with pytest.raises(ValueError, match="closed"):
        analyser.symboliser.frames(whole.procedures[0].entry)


def test_a_file_opens_from_a_descriptor_or_from_memory():
    binary = library("nests.c")
    entry = procedure(structure(binary), "saxpy").entry
    with open(binary, "rb") as file:
        for elf in ElfFile("x", file.fileno()), ElfFile.from_bytes("x", file.read()):
            with elf:
                assert Symboliser(elf).frames(entry)[0].function == "saxpy"


def test_a_missing_libdw_says_what_to_install(monkeypatch):
    monkeypatch.setattr(libdw, "LIBRARY", "libdw.so.absent")
    with pytest.raises(UnavailableError, match="Install elfutils"):
        libdw.library.__wrapped__()
