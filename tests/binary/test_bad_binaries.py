"""Bad input is refused with its cause, or analysed as far as it can be."""

import subprocess
import sys
from pathlib import Path

import pytest
from binary.building import library, nest, procedure, run, structure
from binary.marks import PROGRAMS
from support import rankscope, rankscope_json

from rankscope.binary.elf import ElfFile


def patched(image, offset, patch):
    return image[:offset] + patch + image[offset + len(patch) :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda image: b"", "empty"),
        (lambda image: b"#!/bin/sh\n", "not an ELF file"),
        (lambda image: image[:30], "truncated"),
        (lambda image: image[: len(image) // 2], "truncated"),
        (lambda image: image[:-1], "truncated"),
        (lambda image: patched(image, 18, b"\xf3\0"), "architecture: RISC-V"),
        (lambda image: patched(image, 4, b"\1"), "not 64-bit"),
        (lambda image: patched(image, 16, b"\1"), "Link it first"),
    ],
)
def test_a_refused_file_leaves_the_output_alone(tmp_path, spoil, cause):
    binary, output = tmp_path / "bad.so", tmp_path / "out.xml"
    binary.write_bytes(spoil(library("nests.c").read_bytes()))
    output.write_text("earlier")
    message = rankscope("struct", binary, "-o", output, status=1).stderr
    assert str(binary) in message and cause in message
    assert output.read_text() == "earlier"


def test_paths_that_hold_no_code(tmp_path):
    assert "No such file" in rankscope("struct", tmp_path / "none", status=1).stderr
    assert "not a regular file" in rankscope("struct", tmp_path, status=1).stderr
    run("objcopy", "--only-keep-debug", library("nests.c"), tmp_path / "debug")
    assert "no code" in rankscope("struct", tmp_path / "debug", status=1).stderr


@pytest.fixture(scope="module")
def two_units(tmp_path_factory):
    binary = tmp_path_factory.mktemp("units") / "two.so"
    sources = PROGRAMS / "forms.c", PROGRAMS / "control.c"
    run("gcc", "-g", "-O2", "-shared", "-fPIC", *sources, "-o", binary)
    return binary


@pytest.mark.parametrize(
    ("section", "offset", "patch"),
    [
        (".debug_info", 0, b"\xff" * 64),
        (".debug_info", 0, b"\0\0\0\x70"),
        (".debug_info", 4, b"\x63\0"),
        (".debug_info", 8, b"\xff\xff\xff\x7f"),
        (".debug_info", 12, b"\xff" * 8),
        (".debug_info", 46, b"\xff" * 400),
        (".debug_info", 46, bytes(400)),
        (".debug_line", 4, b"\x63\0"),
    ],
    ids=[
        "header",
        "length",
        "version",
        "abbreviations",
        "root",
        "garbage",
        "zeros",
        "lines",
    ],
)
def test_one_damaged_unit_spares_the_rest(tmp_path, two_units, section, offset, patch):
    with ElfFile(two_units) as elf:
        image = patched(elf.image[:], elf.section(section).offset + offset, patch)
    (tmp_path / "two.so").write_bytes(image)
    found = structure(tmp_path / "two.so")
    assert len(found.warnings) == 1
    assert nest(procedure(found, "interpret")) == [(13, [(21, [])])]
    assert len(nest(procedure(found, "collatz"))) == 1
    assert "unit at 0x0 is damaged" in rankscope("struct", tmp_path / "two.so").stderr


def test_without_debug_information_loops_have_addresses(tmp_path):
    binary = tmp_path / "bare.so"
    run("objcopy", "--strip-debug", library("nests.c"), binary)
    done = rankscope("struct", binary, "--function", "matmul")
    assert done.stdout.count("loop at 0x") == 3
    assert "compile with -g" in done.stderr
    assert rankscope_json("struct", binary)["has_debug_info"] is False


@pytest.mark.parametrize(
    ("name", "family"),
    [("templates.cpp", "gcc"), ("regions.c", "clang"), ("control.c", "aarch64")],
)
def test_mutations_never_crash_or_hang(name, family):
    script = Path(__file__).with_name("mutate.py")
    command = [sys.executable, script, library(name, family), "0", "250"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, f"seed {done.stdout.split()[-1]}: {done.stderr}"
