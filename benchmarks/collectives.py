"""Time the planning of collectives, in microseconds of CPU for each rank.

Usage: python benchmarks/collectives.py
"""

import time

from rankscope.collectives.planner import Planner
from rankscope.trace.collective import Collective

COUNTS = tuple(range(1000, 1032))
CASES = [
    # name, call, ranks, selector, target in microseconds
    ("allreduce", Collective("allreduce", 0, 1, 1, 8, 8), 1024, "default", 3),
    ("allreduce", Collective("allreduce", 0, 1, 1, 8, 8), 65536, "default", 3),
    ("allreduce", Collective("allreduce", 0, 1, 1, 8, 8), 65536, "ompi", None),
    ("alltoall", Collective("alltoall", 0, 1000, 1000, 8, 8), 256, "default", None),
    (
        "alltoallv",
        Collective("alltoallv", 0, 0, 0, 8, 8, COUNTS, COUNTS),
        32,
        "default",
        None,
    ),
]


def microseconds(call, ranks, selector):
    planner, hosts = Planner({"smpi/coll-selector": selector}), list(range(ranks))
    repeats = max(20_000 // ranks, 1)
    started = time.process_time()
    for rank in hosts * repeats:
        planner.plan(call, rank, hosts)
    return (time.process_time() - started) / ranks / repeats * 1e6


if __name__ == "__main__":
    for name, call, ranks, selector, target in CASES:
        best = min(microseconds(call, ranks, selector) for _ in range(5))
        aim = f"  (target {target})" if target else ""
        print(f"{name:<10} {selector:<8} {ranks:>6} ranks  {best:5.1f} us a rank{aim}")
