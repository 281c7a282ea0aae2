"""Time ``rankscope struct`` beside ``objdump -d``, and check its accuracy.

hpcstruct is in no package registry, so it is compared through objdump: PEERS holds how
many times longer hpcstruct 2022.10.01 -j2 took than objdump, and its peak memory.
The libraries are fetched with apt-get into the user's cache, without root.

Usage: structure.py [LIBRARY...]     (further libraries are timed without a target)
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import rankscope
from rankscope.binary.elf import ElfFile
from rankscope.binary.options import STEPS, Options
from rankscope.binary.structure import recover
from rankscope.cache import cache_folder
from rankscope.report.terminal import table

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from binary import marks  # noqa: E402

COMMAND = Path(sys.executable).with_name("rankscope")
PEER_LOOPS = ROOT.parent / "shared" / "structure" / "libgsl27-loops.tsv"


class Peer(NamedTuple):
    packages: tuple[str, str]
    times_objdump: float
    memory: int  # MiB
    target: float  # times objdump


PEERS = {
    "libgsl.so.27": Peer(("libgsl27", "libgsl-dbg"), 3.3, 387, 1.1),
    "libipopt.so.1": Peer(
        ("coinor-libipopt1v5", "coinor-libipopt1v5-dbg"), 11.6, 750, 2.9
    ),
    "libceph-common.so.2": Peer(("librados2", "librados2-dbg"), 28, 4853, 5.5),
}


def merged_library(name):
    """Return a Debian library joined with its debug file, uncompressed."""
    merged = cache_folder("benchmarks") / name
    if merged.exists():
        return merged
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        download = ["apt-get", "download", "-qq", *PEERS[name].packages]
        subprocess.run(download, cwd=root, check=True, stderr=subprocess.DEVNULL)
        for package in root.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, root], check=True)
        debug = root / "usr/lib/debug"
        library = next(path for path in root.rglob(name) if debug not in path.parents)
        with ElfFile(library) as elf:
            by_id = f"{elf.build_id[2:]}.debug"
        symbols = next(debug.rglob(by_id), None) or next(debug.rglob(f"{name}*"))
        draft = merged.with_suffix(".draft")
        subprocess.run(["eu-unstrip", library, symbols, "-o", draft], check=True)
        subprocess.run(["eu-elfcompress", "-q", "-t", "none", draft], check=True)
        return draft.rename(merged)


def seconds(command):
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def proportional_memory(pid):
    """Return the KiB of a process and its children, counting shared pages once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(map(proportional_memory, children))


def peak_memory(command):
    """Return the most MiB that all of a command's processes held at one time."""
    process, peak = subprocess.Popen(command), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, proportional_memory(process.pid))
        time.sleep(0.002)
    return max(peak, ended[2].ru_maxrss) >> 10


def verdict(met):
    return "met" if met else "MISSED"


def speed_row(library, peer, folder):
    output = Path(folder, "out.hpcstruct")
    ours = [COMMAND, "struct", library, "-j2", "--no-cache", "-o", output]
    pairs = []
    for _ in range(3 if library.stat().st_size > 100e6 else 9):
        output.unlink(missing_ok=True)
        pairs.append((seconds(ours), seconds(["objdump", "-d", library])))
    own, objdump = map(min, zip(*pairs, strict=True))
    ratio, memory = own / objdump, peak_memory(ours)
    row = [library.name, f"{own:.2f} s", f"{objdump:.2f} s", f"{ratio:.2f}"]
    if peer is None:
        return [*row, "", "", f"{memory} MiB", ""]
    return [
        *row,
        f"{peer.target} {verdict(ratio <= peer.target)}",
        f"{peer.times_objdump / ratio:.1f}x",
        f"{memory} MiB",
        f"{peer.memory // 4} {verdict(memory <= peer.memory / 4)}",
    ]


def placement_rows(folder):
    builds = [("reference", marks.REFERENCE, "gcc", "-O2")]
    everything = marks.REFERENCE + marks.FURTHER
    for family in marks.COMPILERS:
        builds += [
            ("all", everything, family, level) for level in ("-O1", "-O2", "-O3")
        ]
    for title, names, family, level in builds:
        scores = []
        for name in names:
            if Path(name).suffix in marks.COMPILERS[family]:
                library = marks.compile_program(name, folder, family, (level, "-w"))
                scores.append(marks.score(name, recover(library, cache=False)))
        marked = sum(each.marked for each in scores)
        right = marked - sum(len(each.missed) for each in scores)
        unmarked = sum(len(each.unmarked) for each in scores)
        target = (
            f"68 and 11 {verdict(right >= 68 and unmarked <= 11)} (hpcstruct: 64, 11)"
        )
        row = [f"{title}, {family} {level}", f"{right} of {marked}", str(unmarked)]
        yield [*row, target if title == "reference" else ""]


def count_and_depth(scope):
    inner = [count_and_depth(child) for child in scope.children] or [(0, 0)]
    own = scope.kind == "loop"
    return own + sum(n for n, _ in inner), own + max(depth for _, depth in inner)


def agreement(library):
    """Compare machine loops with those that hpcstruct found in libgsl."""
    found = recover(library, Options().without(*STEPS), cache=False)
    head, _, *rows = PEER_LOOPS.read_text().splitlines()
    if found.build_id not in head:
        return "not compared: hpcstruct's loops are from another build of libgsl"
    ours = {each.entry: count_and_depth(each) for each in found.procedures}
    pairs = [
        ((int(loops), int(depth)), ours.get(int(entry, 16), (0, 0)))
        for _, entry, loops, depth in map(str.split, rows)
    ]
    agreed = [theirs == own for theirs, own in pairs if theirs[0] or own[0]]
    share = sum(agreed) / len(agreed)
    return (
        f"libgsl's loop count and depth agree with hpcstruct's in {share:.1%} of "
        f"{len(agreed)} procedures (target 98% {verdict(share >= 0.98)})"
    )


def main(others):
    # An installed package has its bytecode, which a checkout may lack.
    compileall.compile_dir(Path(rankscope.__file__).parent, quiet=1)
    libraries = {merged_library(name): peer for name, peer in PEERS.items()}
    libraries |= dict.fromkeys(map(Path, others))
    with tempfile.TemporaryDirectory() as folder:
        head = ["-j2, no cache, XML", "struct", "objdump", "ratio", "target"]
        rows = [[*head, "over hpcstruct", "memory", "target"]]
        rows += [
            speed_row(library, peer, folder) for library, peer in libraries.items()
        ]
        print("\n".join(table(rows, "<>>>>>>>")), end="\n\n")
        head = ["marked loops", "on their line", "on unmarked lines", "target"]
        print("\n".join(table([head, *placement_rows(folder)], "<>><")), end="\n\n")
    if PEER_LOOPS.exists():
        print(agreement(merged_library("libgsl.so.27")))
    else:
        print(f"libgsl's loops are not compared: {PEER_LOOPS} is missing")


if __name__ == "__main__":
    main(sys.argv[1:])
