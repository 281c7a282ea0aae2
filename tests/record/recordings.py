"""Record the programs in this folder, and look into their traces."""

from pathlib import Path

from support import rankscope

from rankscope.binary.elf import ElfFile
from rankscope.binary.symbolise import Symboliser
from rankscope.record.reader import read_recording
from rankscope.trace import action

PROGRAMS = Path(__file__).with_name("programs")
_NAMES = "SEND ISEND RECV IRECV PROBE WAIT COLLECTIVE ICOLLECTIVE"
KINDS = {getattr(action, name): name.lower() for name in _NAMES.split()}


def record(folder, mpi, ranks, *command, env=None, **options):
    """Return the finished ``rankscope record`` command, and the trace that it left."""
    launch = [*mpi.launcher(ranks), *command]
    env = mpi.environment() | (env or {})
    done = rankscope("record", "-o", folder, "--", *launch, env=env, **options)
    return done, read_recording(folder)


def communication(trace, rank, function=None):
    """Return a rank's actions other than time, or only those made in one function."""
    return [
        row
        for row in trace.programs[rank]
        if row.kind in KINDS
        and function in (None, trace.locate(rank, row.site).function)
    ]


def story(rows):
    """Spell point-to-point actions out. A wait names the tag of the request it ends."""
    told, requests = [], {}
    for row in rows:
        kind = KINDS[row.kind]
        if kind == "wait":
            told.append(f"wait #{requests[row.slot].pop(0)}")
            continue
        requests.setdefault(row.slot, []).append(row.tag)
        is_collective = kind.endswith("collective")
        told.append(kind if is_collective else f"{kind} {row.peer} #{row.tag}")
    return told


def seconds(trace, rank, kind):
    return sum(row.amount for row in trace.programs[rank] if row.kind == kind)


def line_of(site):
    """Return the line of source at a site, looking its address up if need be."""
    if site.file is None:
        with ElfFile(site.module) as module:
            site = Symboliser(module).frames(site.address)[-1]
    return Path(site.file).read_text().splitlines()[site.line - 1].strip()
