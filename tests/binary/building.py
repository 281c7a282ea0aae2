"""Build the binaries that the structure tests share, each once in a run."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path

from binary.marks import COMPILERS, PROGRAMS, compile_program
from support import require_program

from rankscope.binary.options import Options
from rankscope.binary.structure import recover

_PACKAGES = {"clang++": "clang", "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu"}


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="rankscope-structure-")
    atexit.register(shutil.rmtree, folder)
    return folder


@cache
def library(name, family="gcc", flags=("-O2",)):
    """Return a marked program as a shared library, which a test must not change."""
    compiler = COMPILERS[family][(PROGRAMS / name).suffix]
    require_program(compiler, _PACKAGES.get(compiler, compiler))
    return compile_program(name, _folder(), family, flags)


def run(program, *args, package="binutils", **options):
    command = [require_program(program, package), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def from_source(folder, source, *flags, compiler="gcc", name="unit.c"):
    (folder / name).write_text(source)
    binary = folder / (Path(name).stem + ".so")
    command = ["-g", "-O2", "-shared", "-fPIC", *flags, name, "-o", binary]
    run(compiler, *command, package=_PACKAGES.get(compiler, compiler), cwd=folder)
    return binary


def structure(binary, *skipped, **options):
    return recover(binary, Options(**options).without(*skipped), cache=False)


def procedure(found, name):
    (only,) = [each for each in found.procedures if each.name == name]
    return only


def scopes(scope, kind):
    return [each for each in scope.walk() if each.kind == kind]


def nest(scope, label=lambda loop: loop.line):
    """Return the loops within a scope as ``[(line, [inner loops]), ...]``."""
    loops = []
    for child in scope.children:
        inner = nest(child, label)
        loops += [(label(child), inner)] if child.kind == "loop" else inner
    return loops


def shape(scope):
    """Return the nest without lines, in a form that does not depend on order."""
    return _sorted(nest(scope))


def _sorted(loops):
    return sorted(_sorted(inner) for _, inner in loops)


def outline(found):
    """Return all that is known of each scope, but for the folders of files."""
    return [
        (each.kind, getattr(each, "name", None), Path(each.file or "").name, each.line)
        for top in found.procedures
        for each in top.walk()
    ]


def assert_partition(found):
    """Check that each byte of each procedure is in exactly one of its statements."""
    for each in found.procedures:
        pieces = sorted(r for s in scopes(each, "statement") for r in s.ranges)
        assert sum(b - a for a, b in pieces) == sum(b - a for a, b in each.ranges)
        assert all(any(lo <= a < b <= hi for lo, hi in each.ranges) for a, b in pieces)
    pieces = sorted(
        r for p in found.procedures for s in scopes(p, "statement") for r in s.ranges
    )
    assert all(end <= start for (_, end), (start, _) in pairwise(pieces))
