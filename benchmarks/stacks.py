"""Time `rankscope stacks` beside a loop of eu-stack, its stops, and a huge merge.

It needs Debian's Open MPI and elfutils, and takes about a minute.
"""

import json
import os
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from mpi_jobs import OPENMPI, PROGRAMS
from support import COMMAND

from rankscope.live import saved
from rankscope.live.host_tree import HostTree, ThreadStack
from rankscope.live.model import Frame
from rankscope.live.stacks import assemble
from rankscope.report.stacks import text
from rankscope.report.terminal import table
from rankscope.units import format_time

ROUNDS = 5
EU_STACK_LOOP = 'for pid; do eu-stack -s -i $OPTIONS -p "$pid"; done'


def timed(command, **variables):
    """Return the wall and CPU seconds of a whole process, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"XDG_CACHE_HOME": cache, "DEBUGINFOD_URLS": ""} | variables
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        began = time.perf_counter()
        subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
        wall = time.perf_counter() - began
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2])


def whole_command(ranks):
    """Yield rows. eu-stack is far slower if it finds the C library's debug file."""
    program = OPENMPI.compile(PROGRAMS / "pingpong_barrier.c")
    with OPENMPI.launch(program, ranks=ranks) as job:
        pids = list(job.rank_pids().values())
        loop = ["sh", "-c", EU_STACK_LOOP, "sh", *map(str, pids)]
        ours, bare, as_installed = [], [], []
        for _ in range(ROUNDS):
            ours.append(timed([COMMAND, "stacks", str(job.pid)]))
            bare.append(timed(loop, OPTIONS="--debuginfo-path=/nonexistent"))
        as_installed.append(timed(loop, OPTIONS=""))
    wall, cpu = map(statistics.median, zip(*ours, strict=True))
    for label, runs in ("without debug files", bare), ("as installed", as_installed):
        peer_wall, peer_cpu = map(statistics.median, zip(*runs, strict=True))
        yield [
            f"{ranks} ranks; eu-stack {label}",
            format_time(wall),
            format_time(peer_wall),
            f"{peer_wall / wall:.1f}x ({peer_cpu / cpu:.1f}x CPU)",
            "10x" if ranks == 96 else "",
        ]


def longest_stop(megabytes):
    """Return the longest gap that a thread sees in its own clock, watched and not."""
    program = OPENMPI.compile(PROGRAMS / "stopwatch.c")
    with OPENMPI.launch(program, megabytes, ranks=96 if not megabytes else 2) as job:
        timer, gaps = job.rank_pids()[0], []
        for command in ["sleep", "0.1"], [COMMAND, "stacks", str(job.pid)]:
            worst = []
            for _ in range(2 * ROUNDS):
                read_gap(job, timer)
                timed(command)
                worst.append(read_gap(job, timer))
            gaps.append(max(worst))
    depth = f"a {megabytes} MB deep recursion" if megabytes else "one of 96 ranks"
    unwatched = f"{format_time(gaps[0])} unwatched"
    return [f"longest stop of {depth}", format_time(gaps[1]), unwatched, "", "10 ms"]


def read_gap(job, pid):
    count = job.output.count("gap")
    os.kill(pid, signal.SIGUSR1)
    job.wait_for("gap", count + 1)
    return float(job.output.split()[-1])


def synthetic_stack(kind):
    frames = [
        Frame(f"step_{depth}", "/src/solver.c", 1 + kind % (depth + 1), "app")
        for depth in range(7)
    ]
    call = Frame("exchange", "/src/halo.c", 1 + kind, "app"), Frame("MPI_Recv")
    return ThreadStack((*frames, *call))


def host_messages(hosts, scattered):
    """Yield what hosts of 128 ranks in 20 classes send."""
    rng = random.Random(1)
    stacks = [synthetic_stack(kind) for kind in range(20)]
    for host in range(hosts):
        tree = HostTree()
        for place in range(128):
            rank = place * hosts + host if scattered else host * 128 + place
            kind = rng.randrange(20) if scattered and place >= 20 else place % 20
            tree.add(rank, [(stacks[kind], {})])
        yield f"n{host}", json.dumps(tree.to_json())


def million_ranks(scattered):
    hosts = -(-1_000_000 // 128)
    messages = list(host_messages(hosts, scattered))
    began = time.perf_counter()
    trees = ((host, json.loads(message)) for host, message in messages)
    stacks = assemble("1", 128 * hosts, trees, [])
    merged = time.perf_counter() - began
    assert len(stacks.classes) == 20
    placement = "cyclic, random classes" if scattered else "in blocks"
    for form, render in ("text", text), ("JSON", saved.dumps):
        began = time.perf_counter()
        Path(os.devnull).write_text(render(stacks))
        seconds = format_time(merged + time.perf_counter() - began)
        yield [f"1,000,064 ranks {placement}, as {form}", seconds, "", "", "2 s"]


def main():
    rows = [["", "rankscope", "peer", "ratio", "target"]]
    for ranks in 4, 96:
        rows += whole_command(ranks)
    rows += [longest_stop(0), longest_stop(7)]
    for scattered in False, True:
        rows += million_ranks(scattered)
    print("\n".join(table(rows, "<>>>>")))


if __name__ == "__main__":
    main()
