"""Measure what ``explain`` costs beside a plain replay, as whole processes."""

import random
import sys
import tempfile
from pathlib import Path

import workloads
from timing import measure

RANKSCOPE = Path(sys.executable).with_name("rankscope")
FILES = ["trace.txt", "--platform", "platform.xml", "--hostfile", "hostfile", "--json"]
TARGET = 2
# The last is nearly all critical path, and has no contention for the replay to solve.
INPUTS = [("stencil", 256, 1), ("lu", 256, 1), ("sparse", 1024, 0.25), ("fft", 96, 1)]
INPUTS += [("stencil", 8, 0.1), ("lu", 4, 200)]


def main() -> None:
    for name, ranks, scale in INPUTS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            workload = workloads.WORKLOADS[name](ranks, random.Random(3), scale)
            workloads.write_case(folder, workload)
            plain = measure([RANKSCOPE, "replay", *FILES], folder)
            explained = measure([RANKSCOPE, "explain", *FILES], folder)
        ratios = (
            explained.seconds / plain.seconds,
            explained.mebibytes / plain.mebibytes,
        )
        print(
            f"{f'{name} {ranks} x{scale}':18} {explained.seconds:.3f} s: "
            f"{ratios[0]:.2f} times the time, {ratios[1]:.2f} times the memory "
            f"(target {TARGET}: {'met' if max(ratios) <= TARGET else 'MISSED'})"
        )


if __name__ == "__main__":
    main()
