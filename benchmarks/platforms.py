"""Time loading a platform and routing on it, beside smpirun's load of the same file."""

import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from rankscope.platform.load import load_platform
from rankscope.report.terminal import table
from rankscope.units import format_time

CALLS = 20_000
PEER_PATIENCE = 20  # seconds


def cluster(hosts, topology="FLAT", parameters=""):
    return (
        f'<cluster id="c" prefix="n" suffix="" radical="0-{hosts - 1}" speed="1Gf"'
        f' bw="1GBps" lat="1us" topology="{topology}" topo_parameters="{parameters}"/>'
    )


def switched(routing, hosts, switches):
    """Hosts on a chain of switches that has random chords."""
    rng = random.Random(1)
    chords = {tuple(sorted(rng.sample(range(switches), 2))) for _ in range(switches)}
    trunks = chords | {(n, n + 1) for n in range(switches - 1)}
    edges = [(f"n{n}", f"s{n % switches}") for n in range(hosts)]
    edges += [(f"s{a}", f"s{b}") for a, b in sorted(trunks)]
    lines = [f'<zone id="z" routing="{routing}">']
    lines += [f'<host id="n{n}" speed="1Gf"/>' for n in range(hosts)]
    lines += [f'<router id="s{n}"/>' for n in range(switches)]
    lines += [f'<link id="{a}{b}" bandwidth="1GBps" latency="1us"/>' for a, b in edges]
    lines += [
        f'<route src="{a}" dst="{b}"><link_ctn id="{a}{b}"/></route>' for a, b in edges
    ]
    return "\n".join([*lines, "</zone>"])


PLATFORMS = {
    "flat, 65,536 hosts": cluster(65536),
    "torus, 4,096 hosts": cluster(4096, "TORUS", "16,16,16"),
    "fat tree, 4,096 hosts": cluster(4096, "FAT_TREE", "3;16,16,16;1,16,16;1,1,1"),
    "dragonfly, 4,096 hosts": cluster(4096, "DRAGONFLY", "16,4;2,2;16,1;8"),
    "Floyd, 1,000 hosts": switched("Floyd", 1000, 100),
    "Dijkstra, 1,000 hosts": switched("Dijkstra", 1000, 100),
}


def measure(path):
    """Return the seconds for a load, and for one route, link and host after it."""
    started = time.process_time()
    platform = load_platform(path)
    figures = [time.process_time() - started]
    rng = random.Random(2)
    ends = [rng.choices(range(platform.host_count), k=CALLS) for _ in range(2)]
    links = [platform.route(0, 1)[0]] * CALLS
    calls = (platform.route, *ends), (platform.link, links), (platform.host, ends[0])
    for function, *arguments in calls:
        started = time.process_time()
        for _ in map(function, *arguments, strict=True):
            pass
        figures.append((time.process_time() - started) / CALLS)
    return figures


def smpirun_time(path):
    """Time an empty replay of one rank, which is all start-up and loading."""
    if not shutil.which("smpirun"):
        return "not installed"
    path.with_name("trace").write_text("0 init\n0 finalize\n")
    path.with_name("list").write_text("trace\n")
    command = ["smpirun", "-np", "1", "-platform", path, "-replay", "list"]
    started = time.perf_counter()
    done = subprocess.run(
        ["timeout", str(PEER_PATIENCE), *command], cwd=path.parent, capture_output=True
    )
    return "stopped" if done.returncode else format_time(time.perf_counter() - started)


def main():
    rows = [["Platform", "Load", "Route", "Link", "Host", "smpirun, empty replay"]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "platform.xml")
        for name, content in PLATFORMS.items():
            path.write_text(
                "<?xml version='1.0'?>\n"
                '<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
                f'<platform version="4.1">{content}</platform>'
            )
            best = map(min, zip(*(measure(path) for _ in range(5)), strict=True))
            rows.append([name, *map(format_time, best), smpirun_time(path)])
    print("\n".join(table(rows, "<>>>>>")))


if __name__ == "__main__":
    main()
