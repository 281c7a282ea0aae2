"""Time every command and its Python function, and write docs/performance.md's table.

Usage: python benchmarks/commands.py [--write]

It needs Debian's Open MPI and LAMMPS, and takes about three minutes. None of
the inputs is one that another benchmark has a target for.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

import workloads  # noqa: E402
from mpi_jobs import OPENMPI, PROGRAMS, Job  # noqa: E402
from support import COMMAND  # noqa: E402
from timing import measure  # noqa: E402

from rankscope.units import format_time  # noqa: E402

PAGE = ROOT / "docs" / "performance.md"
MARK = "<!-- table -->\n"
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
# The function is looked up first, so that importing it is not timed.
TIMER = """
import pkgutil, sys, time, rankscope
function = pkgutil.resolve_name({function!r})
arguments, options = (lambda *a, **k: (a, k))({arguments})
start = time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start)
"""


class Case(NamedTuple):
    command: list[object]
    function: str = ""
    arguments: str = ""
    status: int = 0


def timed(case: Case, folder: Path) -> str:
    env = OPENMPI.environment()
    subprocess.run(["rm", "-rf", "out"], cwd=folder, check=True)
    runs = 1 if "out" in case.command else 3
    command = [COMMAND, *map(str, case.command)]
    seconds, mebibytes, _ = measure(command, folder, runs, case.status, env)
    cell = f"{format_time(seconds)}, {mebibytes:.0f} MiB"
    if not case.function:
        return cell
    subprocess.run(["rm", "-rf", "out"], cwd=folder, check=True)
    script = TIMER.format(function=case.function, arguments=case.arguments)
    output = measure([sys.executable, "-c", script], folder, 1, 0, env).output
    return f"{cell} ({format_time(float(output.split()[-1]))})"


def predictions(folder: Path, ranks: int) -> Iterator[Case]:
    workload = workloads.sparse(ranks, random.Random(2027), 0.5)
    workloads.write_case(folder, workload)
    where = ["trace.txt", "--platform", "platform.xml", "--hostfile", "hostfile"]
    arguments = "'trace.txt', platform='platform.xml', hostfile='hostfile'"
    for name in "replay", "explain", "tune":
        yield Case([name, *where], f"rankscope:{name}", arguments)
    axis = "1Gbps,10Gbps,40Gbps,100Gbps"
    over = f"{arguments}, over={{'bandwidth': {axis!r}}}"
    yield Case(["sweep", *where, "--bandwidth", axis], "rankscope:sweep", over)
    yield Case(
        ["report", *where, "-o", "page.html"],
        "rankscope:write_report",
        f"{arguments}, output='page.html'",
    )
    yield Case(["convert", "trace.txt"], "rankscope:read_trace", "'trace.txt'")
    yield Case(["smpirun", "-platform", "platform.xml", "-replay", "trace.txt"])
    yield Case(
        ["platform", "platform.xml"],
        "rankscope.platform.load:load_platform",
        "'platform.xml'",
    )
    draw = ["collectives", "draw", "allreduce", "rdb", "-n", ranks // 6]
    yield Case(draw)


def live_jobs(folder: Path, ranks: int) -> Iterator[Case]:
    program = OPENMPI.compile(PROGRAMS / "recv_cycle.c")
    launch = [COMMAND, "run", "--", *OPENMPI.launcher(ranks), program]
    with Job(launch, env=OPENMPI.environment(quiet=True)) as running:
        pid, job = running.pid, f"rankscope.find_job({running.pid})"
        yield Case(["jobs"], "rankscope:list_jobs")
        yield Case(["ps", pid], "rankscope:job_processes", job)
        yield Case(["stacks", pid], "rankscope:job_stacks", job)
        yield Case(["why", pid], "rankscope:diagnose", job, status=3)
        yield Case(["queues", pid], "rankscope:job_queues", job)
        yield Case(
            ["signal", "CONT", pid], "rankscope.live.signals:signal_ranks", f"{job}, 18"
        )
        yield Case(["padb", "-x", "-t", pid])


def recordings(folder: Path, steps: int) -> Iterator[Case]:
    source = (ROOT / "examples" / "heat.c").read_text()
    (folder / "heat.c").write_text(source.replace("STEPS = 50", f"STEPS = {steps}"))
    launch = [*OPENMPI.launcher(2), str(OPENMPI.compile(folder / "heat.c"))]
    yield Case(["run", "--", *launch])
    yield Case(
        ["record", "-o", "out", "--", *launch],
        "rankscope:record_and_sample",
        f"{launch}, 'out'",
    )
    (folder / "out").rename(folder / "run")
    yield Case(["profile", "run"], "rankscope:read_profile", "'run'")
    both = "rankscope.read_profile('run'), rankscope.read_profile('run')"
    yield Case(["diff", "run", "run"], "rankscope:compare_profiles", both)


def binaries(folder: Path, name: str) -> Iterator[Case]:
    path = str(LIBRARIES / name)
    arguments = f"{path!r}, jobs=2, cache=False"
    yield Case(
        ["struct", path, "--no-cache", "-o", "xml"], "rankscope:recover", arguments
    )
    yield Case(["hpcstruct", "--nocache", "-j", 2, "-o", "xml", path])


GROUPS = [
    (
        "a sparse solver's trace on a fat tree, of {:,} ranks",
        predictions,
        (12, 120, 1200),
    ),
    ("a deadlocked job of {} ranks", live_jobs, (2, 6, 60)),
    ("a 2-rank heat solver of {:,} steps", recordings, (200, 3000, 30000)),
    ("{}", binaries, ("libz.so.1", "libmpi.so.40", "liblammps.so.0")),
]


def table(scratch: Path) -> Iterator[str]:
    for title, cases, sizes in GROUPS:
        rows: dict[object, list[str]] = {}
        for size in sizes:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            for case in cases(folder, size):
                rows.setdefault(case.command[0], []).append(timed(case, folder))
        first, *others = sizes
        heads = [
            title.format(first),
            *(f"{size:,}" if isinstance(size, int) else size for size in others),
        ]
        yield f"| Command | {' | '.join(heads)} |\n|---|---|---|---|"
        yield from (
            f"| `{name}` | {' | '.join(cells)} |" for name, cells in rows.items()
        )
        yield ""
    yield "| Command | |\n|---|---|"
    calibrate = ["calibrate", "-o", "out", "--", *OPENMPI.launcher(2)]
    for command in ["doctor"], ["completion", "bash"], calibrate:
        yield f"| `{command[0]}` | {timed(Case(command), scratch)} |"
    bare = measure([sys.executable, "-c", "pass"], scratch, 30).seconds
    for words in ["--help"], ["replay", "--help"], ["stacks", "--help"]:
        seconds = measure([COMMAND, *words], scratch, 30).seconds
        times = f"{format_time(seconds)}, {seconds / bare:.1f} times a bare interpreter"
        yield f"| `{' '.join(words)}` | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    args = parser.parse_args()
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        for line in table(Path(scratch)):
            print(line, flush=True)
            lines.append(line)
    if args.write:
        before, _, after = PAGE.read_text().split(MARK)
        PAGE.write_text(MARK.join([before, "\n".join([*lines, ""]), after]))


if __name__ == "__main__":
    main()
