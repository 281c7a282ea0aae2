"""The engine's objects can be freed in any order, however many there are."""

import subprocess
import sys

import pytest
from replay.replays import PLAIN, cluster, replay, write
from support import ROOT

from rankscope import InputError

COLLECT_A_STUCK_REPLAY = """
import gc, sys, rankscope
try:
    rankscope.replay(sys.argv[1])
except rankscope.DeadlockError as error:
    garbage = [error]
    garbage.append(garbage)
    del garbage
gc.collect()
"""


@pytest.mark.parametrize("count", [1, 200_000])
@pytest.mark.parametrize("action", ["isend", "irecv"])
def test_a_stuck_replay_is_collected(tmp_path, action, count):
    trace = write(tmp_path, f"0 {action} 1 0 100000;" * count + "1 init")
    subprocess.run([sys.executable, "-c", COLLECT_A_STUCK_REPLAY, trace], check=True)


def test_no_pxd_has_a_directive_that_cython_would_ignore_there():
    declarations = "".join(path.read_text() for path in ROOT.glob("src/**/*.pxd"))
    assert "cdef class" in declarations
    assert "no_gc" not in declarations and "trashcan" not in declarations


@pytest.mark.parametrize(
    ("link", "cfg"),
    [({"bw": "1e-320Bps"}, {}), ({"bw": "1Bps"}, {"network/weight-S": "1e308"})],
)
def test_figures_past_floating_point_are_refused(tmp_path, link, cfg):
    with pytest.raises(InputError, match="too extreme"):
        replay(tmp_path, "0 send 1 0 9; 1 recv 0 0 9", cluster(**link), cfg=cfg)


def test_forgetting_idle_routes_changes_no_time(tmp_path):
    """Every pair of 800 ranks talks once, which is more routes than are kept."""
    size = 800
    trace = ";".join(f"{rank} alltoall 984 984" for rank in range(size))
    cfg = PLAIN | {"smpi/alltoall": "ring"}
    result = replay(tmp_path, trace, cluster(radical=f"1-{size}"), cfg=cfg)
    rounds = (size - 1) * (1e-4 + 1000 / 125e6)
    assert result.rank_finish == pytest.approx([rounds] * size)
