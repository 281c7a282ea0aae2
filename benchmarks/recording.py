"""Measure what ``run`` and ``record`` add to a call, and the size of a recording.

The peer is the same job with nothing preloaded. Sampling is left out: it has a
benchmark of its own. Needs Debian's two MPIs, lammps and hpcc, and two idle cores.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from record import applications  # noqa: E402

from rankscope.record.folder import (  # noqa: E402
    create_folder,
    stream_paths,
    streams_folder,
)
from rankscope.record.preloading import prepare  # noqa: E402
from rankscope.record.reader import read_recording, read_streams  # noqa: E402
from rankscope.report.terminal import table  # noqa: E402

REPEATS = 5
RUN_TARGET, RECORD_TARGET = 30, 200  # nanoseconds added to a call
SIZE_TARGET = 16  # bytes to a call
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPIEXEC_TIMEOUT": "120",
    "MPI4PY_LIBMPI": "libmpi.so.40",
}
MPI4PY_LOOP = """
import timeit
from mpi4py import MPI

times = timeit.repeat(lambda: MPI.COMM_WORLD.Barrier(), number=1000, repeat=100)
print("Barrier:", min(times) * 1e6)
"""


def launch(mode, command, scratch):
    """Run a job, and return its output and the folder that it recorded into."""
    command, environment = list(map(str, command)), ENVIRONMENT
    folder = tempfile.mkdtemp(dir=scratch)
    if mode != "plain":
        create_folder(folder, command)
        streams = streams_folder(folder) if mode == "record" else ""
        command, environment, _ = prepare(command, streams, environment)
    return subprocess.check_output(
        command, env=environment, cwd=scratch, text=True
    ), folder


def verdict(value, target):
    return f"{value:.1f} {'ok' if value <= target else 'MISSED'}"


def compiled_loops(family, scratch):
    source, program = HERE / "programs" / "call_cost.c", scratch / family
    subprocess.run([f"mpicc.{family}", "-O2", "-w", source, "-o", program], check=True)
    return program


def call_costs(name, family, ranks, program, scratch):
    command = [f"mpiexec.{family}", "--bind-to", "core", "-n", ranks, *program]
    times = defaultdict(lambda: defaultdict(list))
    for _ in range(REPEATS):
        for mode in ("plain", "run", "record"):
            for line in launch(mode, command, scratch)[0].splitlines():
                loop, _, nanoseconds = line.partition(": ")
                times[loop][mode].append(float(nanoseconds))
    for loop, modes in times.items():
        plain, run, record = map(min, modes.values())
        added = verdict(run - plain, RUN_TARGET), verdict(record - plain, RECORD_TARGET)
        yield name, str(ranks), loop, f"{plain:.1f}", *added


def recording_size(name, command, scratch):
    _, folder = launch("record", ["mpiexec.openmpi", "-n", 2, *command], scratch)
    size = sum(map(os.path.getsize, stream_paths(folder).values()))
    calls = read_streams(folder, keeps_actions=False).calls.total()
    started = time.process_time()
    read_recording(folder)
    rate = calls / (time.process_time() - started)
    return name, f"{calls:,}", verdict(size / calls, SIZE_TARGET), f"{rate / 1e6:.1f}"


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        added = f"run adds (<= {RUN_TARGET})", f"record adds (<= {RECORD_TARGET})"
        rows = [("MPI", "ranks", "loop", "plain ns/call", *added)]
        for family in ("openmpi", "mpich"):
            loops = compiled_loops(family, scratch)
            rows += call_costs(family, family, 1, [loops], scratch)
            rows += call_costs(family, family, 2, [loops], scratch)
            rows += call_costs(f"{family}, threaded", family, 1, [loops, "on"], scratch)
        python = [sys.executable, "-c", MPI4PY_LOOP]
        rows += call_costs("openmpi, mpi4py", "openmpi", 1, python, scratch)
        print(*table(rows, "<><>>>"), "", sep="\n")

        jobs = {
            "LAMMPS": applications.lammps(side=10, steps=2000),
            "hpcc": applications.hpcc(scratch, order=1000, ranks=2),
        }
        rows = [("job", "calls", f"bytes/call (<= {SIZE_TARGET})", "million read/s")]
        rows += [recording_size(*job, scratch) for job in jobs.items()]
        print(*table(rows, "<>>>"), sep="\n")


if __name__ == "__main__":
    main()
