"""A tour of rankscope on real MPI jobs.

It needs a C compiler, and an MPI beside this Python or on the PATH: pip install mpich.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankscope.live.jobs import find_job
from rankscope.live.processes import job_processes
from rankscope.live.signals import parse_signal, signal_ranks

EXAMPLES = Path(__file__).resolve().parent
RANKS = 6
PATIENCE = 50  # seconds


def tool(name: str) -> str:
    folders = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    found = shutil.which(name, path=folders)
    return found or sys.exit(f"The demo needs {name}. Try:  pip install mpich")


def rankscope(*args: object, status: int = 0) -> None:
    """Show a command, and run it."""
    words = list(map(str, args))
    print(f"\n$ rankscope {shlex.join(words)}", flush=True)
    done = subprocess.run([sys.executable, "-m", "rankscope", *words])
    if done.returncode != status:
        sys.exit(f"That command ended with status {done.returncode}.")


def compiled(source: str, folder: Path) -> Path:
    program = folder / Path(source).stem
    command = [tool("mpicc"), "-g", "-O2", EXAMPLES / source, "-o", program]
    subprocess.run(command, check=True)
    return program


@contextmanager
def hanging_job(folder: Path) -> Iterator[int]:
    """Yield the launcher's pid once every rank is blocked, and end the job after."""
    command = [tool("mpiexec"), "-n", str(RANKS), str(compiled("hang.c", folder))]
    print(f"\n$ mpiexec -n {RANKS} ./hang &", flush=True)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as launcher:
        try:
            if "ready" not in launcher.stdout.readline():
                sys.exit("The job did not start.")
            wait_until_blocked(launcher.pid)
            yield launcher.pid
        finally:
            end(launcher)


def wait_until_blocked(launcher: int) -> None:
    job, deadline = find_job(launcher), time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        calls = [row.call for row in job_processes(job, interval=0.02).rows]
        if calls == ["MPI_Recv"] * 2 + ["MPI_Allreduce"] * (RANKS - 2):
            return
    sys.exit("The job did not get to where it hangs.")


def end(launcher: subprocess.Popen[str]) -> None:
    """Kill the ranks, and remove the shared memory that MPICH then leaves behind."""
    if launcher.poll() is not None:
        return
    job = find_job(launcher.pid)
    maps = Path(f"/proc/{job.ranks[0].pid}/maps").read_text().split()
    signal_ranks(job, parse_signal("KILL"))
    launcher.communicate()
    for segment in {word for word in maps if word.startswith("/dev/shm/mpich")}:
        Path(segment).unlink(missing_ok=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="rankscope-demo-") as scratch:
        print("\nWhy is my job stuck?")
        with hanging_job(Path(scratch)) as job:
            rankscope("stacks", job)
            rankscope("why", job, status=3)

        print("\nHow would a healthy job run elsewhere?")
        program, recording = (
            compiled("heat.c", Path(scratch)),
            Path(scratch, "heat.rec"),
        )
        rankscope("record", "-o", recording, "--", tool("mpiexec"), "-n", 2, program)
        rankscope("replay", recording, "--platform", "ethernet-10g")


if __name__ == "__main__":
    main()
