"""What each launcher leaves behind that tells a rank's number and its job.

Variables are inherited, so a rank of ``mpirun`` inside a Slurm step also has Slurm's,
which number the daemons. The launcher nearest to MPI is therefore asked first.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from rankscope.live import procfs
from rankscope.live.procfs import Environment, Process, Processes
from rankscope.ranks import MAX_RANKS

OPEN_MPI, HYDRA, INTEL_MPI, SLURM = "Open MPI", "Hydra", "Intel MPI", "Slurm"
FLUX, PALS, PMI = "Flux", "PALS", "PMI"
# Known from their documentation alone.
UNTESTED = (FLUX, PALS, PMI)

# The variables that hold the rank and the size, and those that name the job.
_VARIABLES: tuple[tuple[str, str, str, list[str]], ...] = (
    (OPEN_MPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ["PMIX_NAMESPACE"]),
    (PALS, "PALS_RANKID", "PMI_SIZE", ["PALS_APID"]),
    (INTEL_MPI, "PMI_RANK", "PMI_SIZE", ["I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID"]),
    (HYDRA, "PMI_RANK", "PMI_SIZE", []),
    (FLUX, "FLUX_TASK_RANK", "FLUX_JOB_SIZE", ["FLUX_JOB_ID"]),
    (SLURM, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ["SLURM_JOB_ID", "SLURM_STEP_ID"]),
    (PMI, "PMI_RANK", "PMI_SIZE", []),
)
_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun")
_DAEMONS = ("orted", "prted", "hydra_", "pmi_proxy", "slurmstepd", "flux-broker")
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # batch, extern and interactive
_AND_MORE = "-*"


class Identity(NamedTuple):
    launcher: str
    key: str
    """Equal in all ranks of a job, on all hosts."""
    rank: int
    size: int
    """0 if unknown."""


def is_launcher(name: str) -> bool:
    return name.startswith(_LAUNCHERS)


def is_daemon(name: str) -> bool:
    """Whether a program of this name starts ranks on a launcher's behalf."""
    return name.startswith(_DAEMONS)


def fits(key: str, wanted: str) -> bool:
    """Whether a job has a key, or that part of one which its launcher gives away."""
    return wanted in (key, key.partition("-")[0] + _AND_MORE)


def rank_and_size(environment: Environment) -> tuple[int, int] | None:
    """Return what variables alone say, for a process whose ancestors are gone."""
    for _, rank_name, size_name, _ in _VARIABLES:
        rank = environment.number(rank_name)
        if rank is not None and rank < MAX_RANKS:
            return rank, min(environment.number(size_name) or 0, MAX_RANKS)
    return None


def identify(process: Process, processes: Processes) -> Identity | None:
    """Return which rank of which job a process is, or was started by."""
    environment = process.environment
    for launcher, rank_name, size_name, key_names in _VARIABLES:
        rank = environment.number(rank_name)
        if rank is None or rank >= MAX_RANKS:
            continue
        key = ".".join(environment[name] for name in key_names)
        if launcher == OPEN_MPI:
            key = _open_mpi_key(key or environment["OMPI_MCA_ess_base_jobid"])
        elif launcher == INTEL_MPI and not environment["I_MPI_HYDRA_UUID"]:
            continue
        elif launcher == HYDRA:
            ancestors = processes.lineage(process.parent)
            proxy = next((each for each in ancestors if is_daemon(each.name)), None)
            if proxy is None or "pmi_proxy" not in proxy.name:
                continue
            key = _hydra_key(" ".join(proxy.arguments)) or environment["PMI_JOBID"]
            key = key or f"{os.uname().nodename}-{proxy.pid}"
        elif launcher == SLURM and not _is_parallel_step(environment):
            continue
        elif launcher == PMI:
            ancestors = processes.lineage(process.pid)
            starter = next((p for p in ancestors if not p.environment[rank_name]), None)
            key = environment["PMI_JOBID"] or str(starter.pid if starter else 0)
        size = min(environment.number(size_name) or 0, MAX_RANKS)
        return Identity(launcher, key, rank, size)
    return None


def _is_parallel_step(environment: Environment) -> bool:
    step = environment.number("SLURM_STEP_ID")
    is_shell = environment["SLURM_PTY_PORT"]
    return step is not None and step < _FIRST_SPECIAL_STEP and not is_shell


def _open_mpi_key(namespace: str) -> str:
    """Drop from version 5's ``prterun-HOST-PID@1`` the name, which varies."""
    return namespace.partition("-")[2] or namespace


def _hydra_key(command: str) -> str:
    port = re.search(r"--control-port (\S+)", command)
    group = re.search(r"--pgid (\d+)", command)
    return f"{port[1]}@{group[1] if group else 0}" if port else ""


def started_by(
    launcher: Process, children: Iterable[Process]
) -> tuple[str, str] | None:
    """Return the kind and key of a launcher's job, none of whose ranks is here."""
    for child in children:
        command = " ".join(child.arguments).replace('"', "")
        if key := _hydra_key(command):
            return HYDRA, key
        if "hydra_bstrap_proxy" in command:
            # Of the UUID that its ranks have, only the start can be known here.
            return INTEL_MPI, launcher.pid.to_bytes(4, "little").hex() + _AND_MORE
        if daemons := re.search(r"ess_base_jobid (\d+)", command):
            return OPEN_MPI, str(int(daemons[1]) + 1)
    # Open MPI's daemons may have detached from the ssh that started them.
    host = os.uname().nodename.partition(".")[0]
    if os.path.basename(procfs.link(f"/proc/{launcher.pid}/exe")).startswith("prte"):
        return OPEN_MPI, f"{host}-{launcher.pid}@1"
    folder = launcher.environment["TMPDIR"] or "/tmp"
    session = f"{folder}/ompi.{host}.{launcher.owner}/pid.{launcher.pid}"
    number = procfs.read(f"{session}/contact.txt").partition(b".")[0]
    return (OPEN_MPI, str(int(number) + 1)) if number.isdigit() else None
