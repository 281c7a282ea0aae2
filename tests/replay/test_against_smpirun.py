"""Random traces on random platforms, beside SimGrid in its exact mode."""

import os
import random

import pytest
from collectives.smpirun_oracle import OVERHEADS, simgrid_finishes
from platforms.random_platforms import random_platform
from replay.replays import merged, random_lines, replay, write

SEEDS = int(os.environ.get("RANKSCOPE_TEST_SEEDS", 40))
OPTIONS = [
    OVERHEADS,
    {"smpi/async-small-thresh": "2500"},
    {"smpi/send-is-detached-thresh": "9500"},
    {"network/crosstraffic": "0"},
    {"network/TCP-gamma": "20000", "network/weight-S": "100"},
    {"smpi/finalization-barrier": "1"},
    {"smpi/simulate-computation": "no"},
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_rank_finishes_when_it_does_in_simgrid(tmp_path, seed):
    rng = random.Random(seed)
    platform = random_platform(rng)
    size = rng.randint(2, 12)
    hostfile = write(
        tmp_path, ";".join(rng.choices(platform.hosts, k=size)), "hostfile"
    )
    cfg = {k: v for option in OPTIONS if rng.random() < 0.25 for k, v in option.items()}
    trace = merged(random_lines(rng, size, 80))
    result = replay(tmp_path, trace, platform.xml, hostfile=hostfile, cfg=cfg)

    write(tmp_path, "trace.txt", "list")
    expected = simgrid_finishes(tmp_path, size, cfg)
    assert result.rank_finish == pytest.approx(expected, rel=1e-6, abs=1e-8)
