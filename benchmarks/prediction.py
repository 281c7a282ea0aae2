"""Do predictions meet reality? Needs root, two idle cores, an MPI and LAMMPS.

Each program is recorded on shared memory. Two hosts are then made in private network
namespaces, with a cable shaped by a token bucket. That network is calibrated, the
recording is replayed on the result, and the program is really run there.

Debian's LAMMPS is built for Open MPI. With --mpi mpich, name another with --lammps.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import rankscope
from rankscope.report.terminal import table

TARGET = 0.05
PROGRAMS = Path(__file__).with_name("programs")
RANKSCOPE = [sys.executable, "-m", "rankscope"]
NAMESPACES = ["--net", "--uts", "--pid", "--mount", "--ipc"]
SHELL = "/run/remote-shell"


class Mpi(NamedTuple):
    compiler: str
    launcher: list[str]
    across: list[str]  # what puts one rank on each host
    lammps: str | None


MPIS = {
    "openmpi": Mpi(
        "mpicc.openmpi",
        "mpirun.openmpi --mca pml ob1 -n 2".split(),
        f"--host a,b --mca plm_rsh_agent {SHELL} --bind-to none".split(),
        "lmp",
    ),
    "mpich": Mpi(
        "mpicc.mpich",
        "mpiexec.mpich -n 2".split(),
        f"-hosts a,b -launcher ssh -launcher-exec {SHELL} -genv UCX_TLS tcp".split(),
        None,
    ),
}
CORES = sorted(os.sched_getaffinity(0))
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "MPIEXEC_TIMEOUT": "120",
    "OMP_NUM_THREADS": "1",
    "CORE_OF_B": str(CORES[-1]),
}


def run(*command):
    done = subprocess.run(
        list(map(str, command)),
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def shaped_hosts(rate, burst):
    """Yield the words that run a command on the first of two hosts."""
    unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
    shaping = ["rate", rate, "burst", burst, "latency", "50ms"]
    with subprocess.Popen(
        [*unshare, "bash", PROGRAMS / "shaped_hosts.sh", *shaping],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if holder.stdout.readline() != b"ready\n":
            sys.exit("could not make the two hosts")
        init = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text()
        enter = ["nsenter", "--target", init.strip(), *NAMESPACES]
        yield [*enter, "taskset", "-c", CORES[0]]


def programs(folder, mpi, args):
    spectral = folder / "spectral"
    run(mpi.compiler, "-O2", "-g", PROGRAMS / "spectral.c", "-o", spectral)
    commands = {"spectral": [spectral, args.points, args.steps]}
    if lammps := args.lammps or mpi.lammps:
        melt = ["-in", PROGRAMS.resolve() / "melt.lammps", "-log", "none"]
        sizes = ["-var", "side", args.side, "-var", "steps", args.steps]
        commands = {"LAMMPS": [lammps, *melt, *sizes]} | commands
    return commands


def record(folder, place, launch):
    path = tempfile.mkdtemp(dir=folder)
    run(*place, *RANKSCOPE, "record", "--no-samples", "-o", path, "--", *launch)
    return path


def compare(folder, mpi, host, platform, program, repeats):
    """Return the predicted time, the real time and the model's own error.

    Each side's fastest run counts, as other work on the machine only adds time. The
    model's own error is that of replaying the real run's recording, which leaves out
    any difference between the speed of the cores in the two runs.
    """
    before, after = [], []
    for _ in range(repeats):
        on_shared_memory = record(folder, [], [*mpi.launcher, *program])
        before.append(rankscope.replay(on_shared_memory, platform=platform))
        on_network = record(folder, host, [*mpi.launcher, *mpi.across, *program])
        after.append(rankscope.replay(on_network, platform=platform))
    predicted, real = (
        min(runs, key=lambda run: run.measured_time) for runs in (before, after)
    )
    own_error = real.simulated_time / real.measured_time - 1
    return predicted.simulated_time, real.measured_time, own_error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", choices=MPIS, default="openmpi")
    parser.add_argument("--lammps", help="the program, built for that MPI")
    parser.add_argument("--rates", nargs="+", default=["100mbit", "400mbit", "1gbit"])
    parser.add_argument("--burst", default="64kb", help="the token bucket's size")
    parser.add_argument("--side", default=16, help="of LAMMPS's crystal, in cells")
    parser.add_argument("--points", default=32768, help="of spectral, on each rank")
    parser.add_argument("--steps", default=200)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", default=12, help="for each calibration")
    args = parser.parse_args()
    mpi = MPIS[args.mpi]

    rows = [["Program", "Network", "Predicted", "Real", "Error", "Model's own", ""]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        commands = programs(folder, mpi, args)
        for rate in args.rates:
            platform = folder / f"{rate}.xml"
            with shaped_hosts(rate, args.burst) as host:
                calibrate = ["calibrate", "-o", platform, "--seconds", args.seconds]
                run(*host, *RANKSCOPE, *calibrate, "--", *mpi.launcher, *mpi.across)
                for title, program in commands.items():
                    predicted, real, own_error = compare(
                        folder, mpi, host, platform, program, args.repeats
                    )
                    error = predicted / real - 1
                    verdict = "met" if abs(error) <= TARGET else "MISSED"
                    times = [f"{predicted:.3f} s", f"{real:.3f} s"]
                    errors = [f"{error:+.1%}", f"{own_error:+.1%}"]
                    rows.append([title, rate, *times, *errors, verdict])
    print("\n".join(table(rows, "<<>>>><")))
    print(f"Target: an error of at most {TARGET:.0%}. The burst is {args.burst}.")


if __name__ == "__main__":
    main()
