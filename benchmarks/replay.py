"""Time ``rankscope replay`` beside ``smpirun -replay``, each as a whole process.

Usage: python benchmarks/replay.py [--seed S] [--real CASE_FOLDER] [--skip-scale]

SimGrid runs in its default and its Full mode, and the faster one counts. Times are
wall seconds: the best of five runs for rankscope, and of up to five for SimGrid.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import workloads
from timing import measure

RANKSCOPE = str(Path(sys.executable).with_name("rankscope"))
REAL = Path(__file__).parents[2] / "shared/replay/cases/real-legacy-ti32-full"
FULL = ["--cfg=network/optim:Full", "--cfg=cpu/optim:Full"]
TABLE = [
    ("stencil", 256, 1),
    ("lu", 256, 1),
    ("sparse", 256, 1),
    ("fft", 96, 1),
    ("stencil", 1024, 0.1),
    ("lu", 1024, 0.2),
    ("sparse", 1024, 0.05),
]


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    simulated: float
    actions: int = 0


def ours(folder: Path) -> Run:
    files = ["trace.txt", "--platform", "platform.xml", "--hostfile", "hostfile"]
    seconds, memory, output = measure([RANKSCOPE, "replay", "--json", *files], folder)
    result = json.loads(output)
    return Run(seconds, memory, result["simulated_time"], result["actions"])


def simgrid(folder: Path, case: Path) -> Run:
    """Return the faster mode's cost, with the Full mode's result."""
    command = ["smpirun", "-platform", f"{case}/platform.xml", "-replay", "trace.txt"]
    command += ["-hostfile", f"{case}/hostfile", "--log=root.fmt:%.15r%e%m%n"]
    runs = [measure(command + mode, folder) for mode in ([], FULL)]
    (simulated,) = re.findall(r"^(\S+) Simulation time", runs[1][2], re.M)
    return Run(*min(runs)[:2], float(simulated))


def verdict(is_met: bool, target: str) -> str:
    return f"(target {target}: {'met' if is_met else 'MISSED'})"


def generate(scratch: Path, name: str, ranks: int, scale: float, seed: int) -> Path:
    folder = scratch / f"{name}-{ranks}-{scale}"
    workload = workloads.WORKLOADS[name](ranks, random.Random(seed), scale)
    workloads.write_case(folder, workload)
    return folder


def compare(label: str, mine: Run, theirs: Run, least: float) -> float:
    ratio = theirs.seconds / mine.seconds
    error = abs(mine.simulated / theirs.simulated - 1)
    print(
        f"{label:20} {mine.seconds:6.3f} s {mine.mebibytes:4.0f} MiB"
        f" | SimGrid {theirs.seconds:6.3f} s {theirs.mebibytes:4.0f} MiB"
        f" | {ratio:5.1f}x {verdict(ratio >= least, f'{least:.3g}x')}"
        f" | differs by {error:.0e} {verdict(error <= 1e-3, '1e-3')}",
        flush=True,
    )
    return ratio


def real_trace(scratch: Path, case: Path) -> None:
    """SimGrid refuses this trace's dialect, so it gets a converted copy."""
    converted = scratch / "real"
    command = [RANKSCOPE, "convert", f"{case}/trace.txt", "-o", f"{converted}/"]
    subprocess.run(command, check=True)
    mine, theirs = ours(case), simgrid(converted, case)
    compare("real, 32 ranks", mine, theirs, 5)
    share = mine.mebibytes / theirs.mebibytes
    print(f"{'':20} {share:.1%} of SimGrid's memory {verdict(share < 0.2, '20%')}")


def scale(scratch: Path, seed: int) -> None:
    dense = ours(generate(scratch, "fft", 256, 1, seed))
    print(f"fft 256: {dense.seconds:.2f} s {verdict(dense.seconds < 10, '10 s')}")
    large = ours(generate(scratch, "stencil", 65536, 0.5, seed))
    print(
        f"stencil 65536 x0.5: {large.actions:,} actions in {large.seconds:.1f} s, "
        f"{large.mebibytes:.0f} MiB {verdict(large.mebibytes < 2048, '2 GiB')}"
    )
    for length in 0.1, 0.5:
        small = ours(generate(scratch, "stencil", 1024, length, seed))
        growth = (large.seconds / large.actions) / (small.seconds / small.actions)
        print(
            f"  {growth:.2f} times the time per action of stencil 1024 x{length} "
            + verdict(growth <= 3, "3")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--real", type=Path, default=REAL, metavar="CASE_FOLDER")
    parser.add_argument("--skip-scale", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        small = generate(scratch, "stencil", 8, 0.1, args.seed)
        compare("stencil 8 x0.1", ours(small), simgrid(small, small), 1 / 1.5)
        if args.real.exists():
            real_trace(scratch, args.real.resolve())
        ratios = []
        for workload, ranks, length in TABLE:
            folder = generate(scratch, workload, ranks, length, args.seed)
            label = f"{workload} {ranks} x{length}"
            ratios.append(compare(label, ours(folder), simgrid(folder, folder), 10))
        mean = statistics.geometric_mean(ratios)
        print(f"geometric mean: {mean:.1f}x {verdict(mean >= 30, '30x')}", flush=True)
        if not args.skip_scale:
            scale(scratch, args.seed)


if __name__ == "__main__":
    main()
