"""Each algorithm and selector gives SimGrid's times, wherever SimGrid has an answer."""

import random

import pytest
from collectives.smpirun_oracle import OVERHEADS, simgrid_finishes, write_case

from rankscope import replay
from rankscope.collectives.registry import algorithms
from rankscope.trace.collective import OPERATIONS

ONLY_OURS = ("nary_tree", "reduce_scatterv")
# SimGrid crashes on these and on the two-level algorithms.
CRASHING = ("ompi_split_bintree", "mvapich2_knomial_intra_node", "mpich_noncomm")
# It takes these only with lengths that divide evenly, and here all algorithms get such.
EVEN_ONLY = ("flattree_pipeline", "scatter_gather", "rab1", "rab2")
FIXED = ("scan", "exscan", "gatherv", "scatterv")


def comparable(operation):
    return [
        entry
        for entry in algorithms(operation)
        if not entry.is_selector
        and entry.name not in ONLY_OURS + CRASHING
        and not entry.function.__module__.endswith("two_level")
    ]


def compare(folder, rng, size, calls, cfg):
    # Events less than a nanosecond apart would otherwise be merged, in either order.
    cfg = cfg | {"surf/precision": "1e-14"} | rng.choice([{}, OVERHEADS])
    write_case(folder, rng, size, calls)
    expected = simgrid_finishes(folder, size, cfg)
    assert isinstance(expected, list), f"{cfg}\n{expected}"
    files = {"platform": folder / "platform.xml", "hostfile": folder / "hostfile"}
    result = replay(folder / "trace.txt", cfg=cfg, **files)
    assert result.rank_finish == pytest.approx(expected, rel=1e-6), (cfg, calls)


def runs_on(entry, size):
    if entry.name in ("2dmesh", "3dmesh"):
        return size in (8, 12, 16, 18)
    return entry.needs is None or not any(
        (
            "power" in entry.needs.words and size.bit_count() > 1,
            "two ranks" in entry.needs.words and size != 2,
        )
    )


@pytest.mark.parametrize("size", [8, 11, 12])
@pytest.mark.parametrize("turn", range(max(map(len, map(comparable, OPERATIONS)))))
def test_algorithms(tmp_path, size, turn):
    """One run takes an algorithm of each collective, and each has its turn."""
    rng = random.Random(size * 100 + turn)
    cfg, calls = {}, []
    for operation in OPERATIONS:
        entries = comparable(operation)
        entry = entries[turn % len(entries)]
        if not runs_on(entry, size):
            continue
        if operation not in FIXED:
            cfg[f"smpi/{operation}"] = entry.name
        lengths = [int(2 ** rng.uniform(0, 10)), int(2 ** rng.uniform(10, 17))]
        if entry.name in EVEN_ONLY:
            lengths = [8192 * size]
        calls += [(operation, length) for length in lengths]
    if cfg["smpi/bcast"] in EVEN_ONLY:  # others would call it with any length
        calls = [call for call in calls if "all" not in call[0]]
    compare(tmp_path, rng, size, calls, cfg)


@pytest.mark.parametrize("size", [2, 4, 7, 16, 20, 34])
@pytest.mark.parametrize("selector", ["default", "ompi", "mpich"])
def test_selectors(tmp_path, size, selector):
    rng = random.Random(size)
    cfg = {"smpi/coll-selector": selector}
    # SimGrid crashes on some of what the selectors pick for these.
    if selector == "mpich":
        cfg |= {f"smpi/{name}": "default" for name in ("bcast", "reduce", "allreduce")}
    elif selector == "ompi" and size not in (4, 7):
        cfg["smpi/bcast"] = "default"
    longest = {"alltoall": 14.9, "alltoallv": 14.9}
    calls = [
        (operation, int(2 ** rng.uniform(0, longest.get(operation, 18))))
        for operation in OPERATIONS * 3
    ]
    compare(tmp_path, rng, size, calls, cfg)
