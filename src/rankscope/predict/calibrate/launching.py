"""Build the benchmark for the MPI that a launch command uses, and run it.

An MPI's own launcher has its compiler beside it. When the launcher hides in a script,
or is Slurm's, the compilers are tried from the likeliest on. Under a wrong one the job
fails at once, or each rank believes itself alone.
"""

import glob
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rankscope.cache import cache_folder
from rankscope.errors import InputError, RankscopeError, UnavailableError, UsageError

MARKER = "@rankscope "
FINALIZE_PATIENCE = 5  # seconds; the results are whole even if MPI_Finalize hangs
SOURCE = Path(__file__).with_name("benchmark.c")

type Progress = Callable[[float, float], object]

_TAG = re.compile(rf"^.*?\d[]:]\S* ?(?={MARKER})", re.MULTILINE)  # such as "[0] "
_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun")
_DEBIAN_COMPILERS = {"orterun": "mpicc.openmpi", "mpiexec.hydra": "mpicc.mpich"}
_USUAL_COMPILERS = ("mpicc", "mpiicx", "mpiicc")
_EXAMPLE = "rankscope calibrate -o machine.xml -- mpirun -n 2 --map-by node"


class _WrongMpiError(RankscopeError):
    """The benchmark did not get going, which another compiler might mend."""


def run_benchmark(
    launch: Sequence[str],
    seconds: float,
    compiler: str | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Return the benchmark's results, each a line without its marker."""
    if not launch:
        raise UsageError("there is no launch command", f"For example: {_EXAMPLE}")
    if not shutil.which(launch[0]):
        raise InputError("command not found", "Check its name and PATH.", launch[0])
    failures = []
    # The cache is in the home folder, which the hosts of a cluster share.
    with tempfile.TemporaryDirectory(dir=cache_folder("calibrate")) as folder:
        program = os.path.join(folder, "benchmark")
        for command in [shlex.split(compiler)] if compiler else find_compilers(launch):
            try:
                _compile(command, program)
                return _run(
                    [*launch, program, f"{seconds:g}"], f"{program}.log", progress
                )
            except _WrongMpiError as error:
                failures.append(error)
    if failures:
        raise UnavailableError(failures[0].cause, failures[0].remedy)
    raise UnavailableError(
        "no MPI compiler was found, and the benchmark is compiled for the launch's MPI",
        "Install that MPI's development package, load its module, or give --mpicc.",
    )


def find_compilers(launch: Sequence[str]) -> list[list[str]]:
    """Return each MPI compiler that the launch may go with, the likeliest first."""
    for word in launch:
        for path in filter(shutil.which, _beside_launcher(word)):
            return [[path]]
    named = shlex.split(os.environ.get("MPICC", ""))
    candidates = list(_USUAL_COMPILERS)
    for folder in os.get_exec_path():  # as Debian names them: mpicc.mpich
        candidates += sorted(glob.glob(os.path.join(glob.escape(folder), "mpicc.*")))
    if "CRAYPE_VERSION" in os.environ:
        candidates.append("cc")  # Cray's wrapper
    distinct: dict[str, list[str]] = {}
    for path in filter(None, map(shutil.which, candidates)):
        distinct.setdefault(os.path.realpath(path), [path])
    return [named] * bool(named) + list(distinct.values())


def _beside_launcher(word: str) -> Iterator[str]:
    """Yield the places for a launcher's own compiler, if ``word`` is a launcher."""
    path = shutil.which(word)
    if not path or not _is_launcher(path):
        return
    folder, name = os.path.split(os.path.realpath(path))
    if name in _DEBIAN_COMPILERS:  # there, plain mpicc may be the other MPI's
        yield os.path.join(folder, _DEBIAN_COMPILERS[name])
    yield os.path.join(folder, "mpicc" + Path(path).suffix)
    yield os.path.join(folder, "mpicc")


def _is_launcher(path: str) -> bool:
    return os.path.basename(path).partition(".")[0] in _LAUNCHERS


def _compile(compiler: list[str], program: str) -> None:
    command = [*compiler, "-std=gnu11", "-O2", str(SOURCE), "-o", program]
    remedy = "Name the MPI's C compiler with --mpicc."
    if not shutil.which(command[0]):
        raise _WrongMpiError(f"the compiler {command[0]!r} was not found", remedy)
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        cause = f"{command[0]} could not compile the benchmark"
        raise _WrongMpiError(cause, "\n".join([*done.stderr.splitlines()[:8], remedy]))


def _run(command: list[str], log: str, progress: Progress | None) -> list[str]:
    """Output goes to a file, since a launcher's daemons may hold a pipe open."""
    with (
        open(log, "wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as job,
    ):
        try:
            _follow(job, log, progress)
        finally:
            job.terminate()  # if it still runs, a launcher then ends its ranks
    results, chatter = _read_log(log)
    _check_outcome(results, chatter[:12])
    return results


def _follow(job: subprocess.Popen[bytes], log: str, progress: Progress | None) -> None:
    """Wait for the job, which may first sit in a queue for as long as it takes."""
    results: list[str] = []
    while job.poll() is None and "end" not in results and "alone" not in results:
        time.sleep(0.2)
        results, _ = _read_log(log)
        marks = [result for result in results if result.startswith("progress ")]
        if marks and progress is not None:
            progress(float(marks[-1].split()[1]), 1.0)
    with suppress(subprocess.TimeoutExpired):
        job.wait(FINALIZE_PATIENCE)


def _read_log(log: str) -> tuple[list[str], list[str]]:
    """Return the results in the whole lines so far, and the other lines."""
    text = Path(log).read_text(errors="replace")
    # A launcher that tags output may tag each piece that it reads, in mid-line too.
    for tag in sorted(set(_TAG.findall(text)), key=len, reverse=True):
        text = text.replace(tag, "")
    lines = text.split("\n")[:-1]
    results = [line.partition(MARKER)[2].strip() for line in lines if MARKER in line]
    return results, [line for line in lines if MARKER not in line and line.strip("- ")]


def _check_outcome(results: list[str], chatter: list[str]) -> None:
    started = results.count("started")
    if "alone" in results and started == 1:
        cause = "the launch starts one rank, and a message needs two"
        raise InputError(cause, f"Start at least two, as in: {_EXAMPLE}")
    if "alone" in results or 0 < started == len(results):
        advice = (
            "Name that MPI's compiler with --mpicc. Under Slurm, check srun's --mpi."
        )
        raise _WrongMpiError(
            "the ranks did not join one job; the benchmark may have been built for"
            " another MPI than the launcher's",
            "\n".join([*chatter, advice]),
        )
    if not results:
        advice = (
            "Give the launcher and its options, without a program. All hosts must see"
            f" {cache_folder('calibrate')}; XDG_CACHE_HOME moves it."
        )
        cause = "the launch did not start the benchmark"
        raise _WrongMpiError(cause, "\n".join([*chatter, advice]))
    if "end" not in results:
        advice = "Check that an MPI program runs under this launch."
        cause = "the benchmark stopped before its end"
        raise UnavailableError(cause, "\n".join([*chatter, advice]))
