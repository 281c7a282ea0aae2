"""Compile the marked programs, and compare recovered loops with their marks.

A trailing ``LOOP depth=N`` marks the header of a loop. N counts within its own source
function, so it restarts in an inlined callee.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(__file__).with_name("programs")
REFERENCE = ["nests.c", "control.c", "regions.c", "templates.cpp", "heat.f90"]
FURTHER = ["forms.c", "kernels.c", "ranges.cpp", "solver.f90"]
COMPILERS = {
    "gcc": {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"},
    "clang": {".c": "clang", ".cpp": "clang++"},
    "aarch64": {".c": "aarch64-linux-gnu-gcc"},
}


class Score(NamedTuple):
    marked: int
    missed: list[int]
    wrong_depth: list[int]
    unmarked: list[int]


def compile_program(name, folder, family="gcc", flags=("-O2",)):
    source = PROGRAMS / name
    library = Path(folder, f"{source.stem}-{family}{''.join(flags)}.so")
    command = [COMPILERS[family][source.suffix], "-g", "-fopenmp", "-shared", "-fPIC"]
    if source.suffix == ".cpp":
        command.append("-std=c++17")
    subprocess.run([*command, *flags, source, "-o", library], cwd=folder, check=True)
    return library


def marks(name):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    found = {number: re.search(r"LOOP depth=(\d)", line) for number, line in lines}
    return {number: int(match[1]) for number, match in found.items() if match}


def loops_with_depth(scope, depth=0):
    for child in scope.children:
        inner = {"loop": depth + 1, "inline": 0}.get(child.kind, depth)
        if child.kind == "loop":
            yield child, inner
        yield from loops_with_depth(child, inner)


def score(name, structure):
    wanted = marks(name)
    found = [
        (loop.line if Path(loop.file or "").name == name else 0, depth)
        for procedure in structure.procedures
        for loop, depth in loops_with_depth(procedure)
    ]
    lines = {line for line, _ in found}
    return Score(
        len(wanted),
        [line for line in wanted if line not in lines],
        [
            line
            for line in wanted
            if line in lines and (line, wanted[line]) not in found
        ],
        sorted(line for line, _ in found if line not in wanted),
    )
