"""Profiles for tests: of the programs in this folder, or made up path by path."""

import subprocess
from collections import Counter
from pathlib import Path

from mpi_jobs import build
from support import rankscope

from rankscope.profile.capture import (
    COMPLETE,
    PARTIAL,
    Capture,
    Code,
    Host,
    Place,
    Scope,
    Source,
)
from rankscope.profile.model import Profile, read_profile

PROGRAMS = Path(__file__).with_name("programs")


def compiled(source, *flags, compiler="gcc"):
    return build(compiler, PROGRAMS / source, "-g", "-O2", *flags)


def record(folder, *command, options=(), rate=997, **keywords):
    """Return the finished ``rankscope record``, and the profile that it left."""
    arguments = "-o", folder, "--rate", rate, *options, "--", *command
    return rankscope("record", *arguments, **keywords), read_profile(folder)


def line_of(source, text):
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def procedures(profile):
    return {row.name: row for row in profile.flat("procedure")}


_VECTORS = "-ftree-vectorize", "-fvect-cost-model=dynamic", "-lm"
SELF_TIMED = {
    "C": lambda: compiled("loops.c", *_VECTORS),
    "C++": lambda: compiled("templates.cpp", compiler="g++"),
    "Fortran": lambda: compiled("arrays.f90", "-frecursive", compiler="gfortran"),
    "OpenMP": lambda: compiled("regions.c", "-fopenmp"),
    "static": lambda: compiled("loops.c", "-static", *_VECTORS),
}


def own_shares(output):
    """Return the share of each loop, by line, that a self-timed program printed."""
    rows = [line.split() for line in output.splitlines()]
    *loops, (_, _, total) = rows
    return {int(line): float(seconds) / float(total) for _, line, seconds in loops}


def shares_by_name(profile):
    """Return each procedure's exclusive share, by its name without parameters."""
    shares = Counter()
    for row in profile.flat("procedure"):
        shares[row.name.partition("(")[0]] += row.exclusive
    return shares


def shares_by_perf(data):
    """Return the same of LAMMPS's processes, from a file of ``perf record``."""
    script = "perf", "script", "-i", data, "--comms", "lmp", "-F", "ip,sym"
    lines = subprocess.check_output(script, text=True).splitlines()
    counts = Counter(line.split(None, 1)[1].partition("(")[0] for line in lines)
    return {name: count / len(lines) for name, count in counts.items()}


def made_up(paths, rate=100, text=None):
    """Return the profile of paths like ``main L3 4 > solve 9``, with counts by rank.

    In a frame, ``L3`` is a loop, ``V3`` a vectorised one, ``4`` a statement and any
    other word an inlined function. ``?`` begins a partial stack. All is in ``a.c``,
    whose lines ``text`` gives.
    """
    capture = Capture(rate)
    capture.hosts = [Host("host", "perf_event", 1.0)]
    capture.sources["/src/a.c"] = Source(text or {}, False)
    addresses = {}
    for path, counts in paths.items():
        node = PARTIAL if path.startswith("?") else COMPLETE
        for frame in map(str.strip, path.lstrip("?").split(" > ")):
            address = addresses.setdefault(frame, len(addresses))
            code = capture.code.number(Code("/bin/a", "1", address))
            capture.places[code] = _place(*frame.split())
            node = capture.nodes.number((node, code))
            if frame.startswith("MPI_"):
                capture.calls[node] = frame
        for rank, count in enumerate(counts):
            capture.counter(rank, True).update({node: count} if count else {})
    return Profile(capture)


def _place(function, *words):
    scopes, bits = [Scope("procedure", function, "/src/a.c", 1, "a")], []
    for word in words:
        if word.isdecimal():
            scopes.append(Scope("statement", function, "/src/a.c", int(word), "a"))
        elif word[0] in "LV" and word[1:].isdecimal():
            scopes.append(Scope("loop", function, "/src/a.c", int(word[1:]), "a"))
            bits.append(256 if word[0] == "V" else 0)
        else:
            function = word
            scopes.append(Scope("inline", function, "/src/a.c", 2, "a"))
    return Place(tuple(scopes), tuple(bits))
