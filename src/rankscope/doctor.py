"""Try, on this machine, each thing that rankscope relies on."""

import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Literal, NamedTuple

from rankscope.binary import libdw
from rankscope.binary.address_space import Modules
from rankscope.errors import RankscopeError, UnavailableError
from rankscope.live import procfs
from rankscope.live.snapshot import Snapshotter
from rankscope.profile.capture import PERF_EVENT
from rankscope.profile.sampler import open_sampler
from rankscope.record.build import find_compiler, preloaded_library


class Check(NamedTuple):
    name: str
    status: Literal["ok", "limited", "missing"]
    detail: str
    remedy: str
    needed_by: str


class _Limited(UnavailableError):
    """The commands that need it still work, in a lesser way."""


def _output(*command: str) -> str:
    """Return the first line of a program's answer that has a number in it."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=10,
        )
    except subprocess.TimeoutExpired:
        return "no answer"
    lines = (done.stdout + done.stderr).splitlines()
    return " ".join(next((x for x in lines if any(map(str.isdigit, x))), "").split())


def _mpi() -> str:
    folders = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    for name in "mpiexec", "mpirun", "srun":
        if launcher := shutil.which(name, path=folders):
            return f"{launcher}: {_output(launcher, '--version')}"
    remedy = "Load your MPI's module or, to try things out:  pip install mpich"
    raise UnavailableError("there is no mpiexec, mpirun or srun on the PATH", remedy)


def _compiler() -> str:
    preloaded_library()
    return f"{_output(*find_compiler(), '--version')} builds the preloaded library"


def _libdw() -> str:
    version = libdw.declare("dwfl_version", ctypes.c_char_p, ctypes.c_void_p)(None)
    return f"elfutils {version.decode()}"


def _ptrace() -> str:
    command = [
        sys.executable,
        "-S",
        "-c",
        "import sys; print(flush=True); sys.stdin.read()",
    ]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe) as child,
        Modules() as modules,
    ):
        assert child.stdout is not None
        child.stdout.readline()
        (snapshot,) = Snapshotter(modules).take([child.pid])
    if snapshot.failure:
        raise UnavailableError(*snapshot.failure)
    # Our own child is a special case, which Yama allows.
    if (
        procfs.read("/proc/sys/kernel/yama/ptrace_scope").strip() == b"1"
        and os.getuid()
    ):
        raise _Limited(
            "kernel.yama.ptrace_scope is 1, so a job must allow attaching itself",
            "Start jobs with:  rankscope run -- mpirun ...",
        )
    return f"attached to a process and unwound {len(snapshot.threads[0].frames)} frames"


def _perf() -> str:
    with open_sampler() as sampler:
        if sampler.host.method == PERF_EVENT:
            return "perf_event_open samples the CPU clock"
        raise _Limited(
            f"{sampler.host.refusal}; sampling falls back to ptrace, which costs more",
            "Root can allow it:  sysctl kernel.perf_event_paranoid=2",
        )


def _other_hosts() -> str:
    found = [name for name in ("srun", "ssh") if shutil.which(name)]
    if not found:
        remedy = "Install an ssh client, or name one in RANKSCOPE_SSH."
        raise _Limited(
            "without srun or ssh, only this host's ranks can be seen", remedy
        )
    return f"through {' or '.join(found)}; each host needs {sys.executable} too"


def _python_frames() -> str:
    if find_spec("pystack") is None:
        cause = "mpi4py jobs show only their native frames"
        raise _Limited(cause, "To see Python's too:  pip install pystack")
    return "pystack is installed"


_CHECKS: list[tuple[str, Callable[[], str], str]] = [
    ("MPI", _mpi, "run, record, calibrate"),
    ("compiler", _compiler, "run, record, calibrate"),
    ("libdw", _libdw, "stacks, why, struct, profile"),
    ("ptrace", _ptrace, "stacks, why"),
    ("perf", _perf, "record, profile"),
    ("other hosts", _other_hosts, "stacks, why, profile"),
    ("Python frames", _python_frames, "stacks"),
]


def check_machine() -> list[Check]:
    """Return what works. Replay needs none of these."""
    checks = []
    for name, attempt, needed_by in _CHECKS:
        try:
            checks.append(Check(name, "ok", attempt(), "", needed_by))
        except _Limited as error:
            checks.append(Check(name, "limited", error.cause, error.remedy, needed_by))
        except RankscopeError as error:
            checks.append(Check(name, "missing", error.cause, error.remedy, needed_by))
        except OSError as error:
            remedy = "Check that the path exists and is yours."
            checks.append(Check(name, "missing", str(error), remedy, needed_by))
    return checks
