"""Every route of random platforms, beside the one that SimGrid's library finds."""

import os
import random
import subprocess
from collections import defaultdict
from itertools import product
from pathlib import Path

import pytest
from mpi_jobs import build
from platforms.random_platforms import KINDS, document, element, random_platform
from support import require, require_program

from rankscope.platform.load import load_platform
from rankscope.platform.placement import place_ranks

SEEDS = int(os.environ.get("RANKSCOPE_TEST_SEEDS", 6))


def ask_simgrid(path):
    """Return SimGrid's hosts in its order, and who crosses each of its links."""
    header = Path("/usr/include/simgrid/engine.h")
    require(header.exists(), "needs SimGrid (Debian package libsimgrid-dev)")
    source = Path(__file__).with_name("simgrid_routes.c")
    program = build(require_program("cc", "gcc"), source, "-lsimgrid")
    done = subprocess.run([program, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    hosts, users = [], defaultdict(list)
    for kind, name, *fields in map(str.split, done.stdout.splitlines()):
        if kind == "host":
            hosts.append((name, float(fields[0]), int(fields[1])))
        else:
            link = (name, float(fields[0]), float(fields[1]), fields[2] == "1")
            users[link].append(tuple(fields[3:]))
    return hosts, users


def users_of_links(platform):
    names = [platform.host(index).name for index in range(platform.host_count)]
    users = defaultdict(list)
    for a, b in product(range(platform.host_count), repeat=2):
        for link_id in platform.route(a, b):
            users[link_id].append((names[a], names[b]))
    named = {platform.link(link_id): pairs for link_id, pairs in users.items()}
    assert len({link.name for link in named}) == len(users)
    return named


def without_names(users, counts=lambda pair: True):
    """Two networks are equal if their links are, with the same pairs crossing them."""
    links = [
        (sorted(filter(counts, pairs)), f"{bandwidth:.12g}", f"{latency:.12g}", shared)
        for (_, bandwidth, latency, shared), pairs in users.items()
    ]
    return sorted(link for link in links if link[0])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", KINDS)
def test_hosts_routes_and_default_placement(tmp_path, kind, seed):
    made = random_platform(random.Random(f"{kind} {seed}"), kind)
    path = tmp_path / "platform.xml"
    path.write_text(made.xml)
    platform = load_platform(path)
    hosts, users = ask_simgrid(path)

    placed = place_ranks(platform, platform.host_count)
    assert [platform.host(index)[:3] for index in placed] == hosts
    assert sorted(made.hosts) == [name for name, _, _ in hosts]
    assert without_names(users_of_links(platform)) == without_names(users)


def test_dragonfly_of_many_chassis_between_groups(tmp_path):
    """Inside such a group SimGrid loses track of the chassis; between them, not."""
    cluster = {"id": "c", "prefix": "", "suffix": "", "radical": "0-71", "speed": "1f"}
    links = {"bw": "1GBps", "lat": "1us", "limiter_link": "3GBps"}
    shape = {"topology": "DRAGONFLY", "topo_parameters": "3,4;3,3;4,2;2"}
    path = tmp_path / "platform.xml"
    path.write_text(document(element("cluster", **cluster, **links, **shape)))

    def between_groups(pair):
        return int(pair[0]) // 24 != int(pair[1]) // 24

    ours, (_, theirs) = users_of_links(load_platform(path)), ask_simgrid(path)
    assert without_names(ours, between_groups) == without_names(theirs, between_groups)
