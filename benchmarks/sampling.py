"""Measure the profile's accuracy, its overhead, its size and the wait for a report.

The peers are each program's own clock, the same job unobserved, and perf at the same
rate. Needs gcc, g++, gfortran, perf, LAMMPS with Open MPI, and two idle cores. It takes
about two minutes.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from timing import measure

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from profiles.examples import SELF_TIMED, own_shares, shares_by_name, shares_by_perf
from record import applications
from support import COMMAND

from rankscope.profile.capture import DEFAULT_RATE
from rankscope.profile.model import read_profile
from rankscope.report.terminal import table

ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPIEXEC_TIMEOUT": "200",
}
PERF = "perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", int(DEFAULT_RATE)
SIDE = 16  # 16,384 atoms


def run(*command):
    """Return a command's output and its seconds."""
    measured = measure(command, Path.cwd(), runs=1, env=ENVIRONMENT)
    return measured.output, measured.seconds


def recorder(scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    return folder, (COMMAND, "record", "-o", folder, "--")


def lammps(steps):
    return "mpiexec.openmpi", "-n", 2, *applications.lammps(SIDE, steps)


def loop_time(output):
    return float(re.search(r"Loop time of (\S+)", output)[1])


def row(what, ours, peer, figure, target, is_met):
    return what, ours, peer, figure, target, "ok" if is_met else "MISSED"


def points_row(what, ours, theirs, peer):
    worst = 100 * max(abs(ours.get(x, 0) - share) for x, share in theirs.items())
    return row(what, "", peer, f"{worst:.1f} points", "<= 3", worst <= 3)


def complete_row(what, profile):
    share = profile.complete_stacks
    samples = f"{profile.samples:,} samples"
    return row(what, samples, "", f"{share:.1%}", ">= 99%", share >= 0.99)


def accuracy(scratch):
    for name in "C", "C++", "Fortran", "OpenMP":
        folder, record = recorder(scratch)
        output, _ = run(*record, SELF_TIMED[name](), 3)
        profile = read_profile(folder)
        ours = {each.line: each.inclusive for each in profile.flat("loop")}
        yield points_row(f"{name}: worst loop", ours, own_shares(output), "own clock")
        yield complete_row(f"{name}: complete stacks", profile)


def agreement(job, scratch):
    """Both tools sample one run, so that its waiting is the same for both."""
    (folder, record), data = recorder(scratch), scratch / "flat.data"
    run(*record, *PERF[:-1], 997, "-B", "-o", data, *job)
    ours, theirs = shares_by_name(read_profile(folder)), shares_by_perf(data)
    own = {name: x for name, x in theirs.items() if name.startswith("LAMMPS_NS::")}
    yield points_row("LAMMPS: worst procedure", ours, own, "perf")


def overhead(job, pairs, scratch):
    loops, walls, samplers = [], [], []
    for pair in range(pairs):
        folder, record = recorder(scratch)
        modes = [(), record][:: -1 if pair % 2 else 1]
        results = {mode: run(*mode, *job) for mode in modes}
        plain, recorded = results[()], results[record]
        loops.append((loop_time(recorded[0]), loop_time(plain[0])))
        walls.append((recorded[1], plain[1]))
        profile = read_profile(folder)
        samplers.append(profile.capture.hosts[0].sampler_seconds / profile.seconds)
    for what, times in ("its time steps", loops), ("the whole command", walls):
        slowdowns = sorted(ours / plain - 1 for ours, plain in times)
        median = statistics.median(slowdowns)
        ours, plain = map(statistics.median, zip(*times, strict=True))
        figure = f"{median:+.1%} ({slowdowns[0]:+.1%} to {slowdowns[-1]:+.1%})"
        cells = f"{ours:.2f} s", f"{plain:.2f} s unobserved", figure
        yield row(
            f"LAMMPS: slowdown of {what}", *cells, "<= 3%, goal 1%", median <= 0.03
        )
    share = f"{statistics.median(samplers):.2%}"
    yield "LAMMPS: the sampler's CPU, of the job's", "", "", share, "", ""
    yield complete_row("LAMMPS: complete stacks", profile)


def first_report(record, job, report, scratch):
    """Return the seconds from the end of the job until its report is printed."""
    ended = scratch / "ended"
    run(*record, "sh", "-c", '"$@"; date +%s.%N > "$0"', ended, *job)
    run(*report)
    return time.time() - float(ended.read_text())


def beside_perf(job, scratch):
    (folder, record), data = recorder(scratch), scratch / "dwarf.data"
    ours = first_report(record, job, (COMMAND, "profile", folder), scratch)
    perf = *PERF, "--call-graph", "dwarf", "-o", data
    theirs = first_report(perf, job, ("perf", "report", "--stdio", "-i", data), scratch)
    cells = f"{ours:.2f} s", f"{theirs:.2f} s perf", f"{theirs / ours:.1f}x sooner"
    yield row("LAMMPS: first report", *cells, ">= 5x", theirs >= 5 * ours)
    ours = sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())
    theirs = data.stat().st_size
    cells = f"{ours / 1e3:.0f} kB", f"{theirs / 1e6:.1f} MB perf"
    cells += (f"{theirs / ours:.0f}x smaller",)
    yield row("LAMMPS: data, with MPI calls", *cells, ">= 20x", theirs >= 20 * ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=13, help="of one LAMMPS run")
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rows = [("", "rankscope", "peer", "figure", "target", ""), *accuracy(scratch)]
        steps = int(args.seconds * 200 / loop_time(run(*lammps(200))[0]))
        rows += agreement(lammps(steps // 3), scratch)
        rows += overhead(lammps(steps), args.pairs, scratch)
        rows += beside_perf(lammps(steps // 2), scratch)
    print(*table(rows, "<>>>><"), sep="\n")


if __name__ == "__main__":
    main()
