"""Ask Slurm about jobs, and start a command beside one."""

import os
import re
from typing import NamedTuple
lazy import shutil
lazy import subprocess

from rankscope.errors import RankscopeError
from rankscope.live import launchers
from rankscope.live.jobs import ALLOCATION, Job
from rankscope.live.procfs import Process

STEP_NAME = "rankscope"
_PATIENCE = 10  # seconds
_CONFIGURATIONS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf", "/usr/local/etc")


class _Allocation(NamedTuple):
    id: str
    alias: str
    """The id, or the ``ARRAY_INDEX`` or ``LEADER+OFFSET`` that its steps go by."""
    hosts: str
    name: str


def _is_configured() -> bool:
    """Whether Slurm is in use: a client that is merely installed waits a minute."""
    if not (squeue := shutil.which("squeue")):
        return False
    if configuration := os.environ.get("SLURM_CONF"):
        return os.path.exists(configuration)
    if os.environ.get("SLURM_CONF_SERVER"):
        return True
    if not os.path.realpath(squeue).startswith("/usr/bin/"):
        return True  # A site's own build knows where its configuration is.
    return any(os.path.exists(f"{folder}/slurm.conf") for folder in _CONFIGURATIONS)


def environment() -> dict[str, str]:
    """Return our variables, less those that would change what Slurm's tools do."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SLURM_CONF", "SLURM_JWT"))
        or not name.startswith(("SLURM_", "SRUN_", "SQUEUE_", "SCONTROL_"))
    }


def _ask(*command: str) -> list[str]:
    if not _is_configured():
        return []
    try:
        done = subprocess.run(
            command,
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        cause = f"Slurm's {command[0]} did not answer in {_PATIENCE} s"
        remedy = "Run this on a host of the job, with the pid of one of its ranks."
        raise RankscopeError(cause, remedy) from None
    return done.stdout.splitlines()


def _rows(*options: str) -> list[list[str]]:
    rows = (line.split("|", 3) for line in _ask("squeue", "--noheader", *options))
    return [row for row in rows if len(row) == 4]


def _allocations(selection: str) -> list[_Allocation]:
    rows = _rows(selection, "--states=RUNNING", "--format=%A|%i|%N|%j")
    return [_Allocation(*row) for row in rows]


def _steps(allocations: list[_Allocation]) -> list[Job]:
    """Return the steps whose tasks are ranks, rather than some launcher's daemons."""
    if not allocations:
        return []
    ids = {each.alias: each.id for each in allocations}
    ids |= {each.id: each.id for each in allocations}
    selection = f"--jobs={','.join(each.id for each in allocations)}"
    steps = []
    for step, tasks, hosts, name in _rows("--steps", selection, "--format=%i|%A|%N|%j"):
        alias, _, number = step.partition(".")
        helps = launchers.is_daemon(name) or launchers.is_launcher(name)
        if alias in ids and number.isdecimal() and name != STEP_NAME and not helps:
            key = f"{ids[alias]}.{number}"
            job = Job(key, launchers.SLURM, key, int(tasks), name, hosts=(hosts,))
            steps.append(job._replace(slurm_job=ids[alias]))
    return steps


def _jobs(allocations: list[_Allocation]) -> list[Job]:
    """Return the steps, and each allocation without any, where mpirun may run."""
    steps = _steps(allocations)
    with_steps = {step.slurm_job for step in steps}
    return steps + [
        Job(id, ALLOCATION, id, 0, name, slurm_job=id, hosts=(hosts,))
        for id, _, hosts, name in allocations
        if id not in with_steps
    ]


def completed(local: list[Job], user: int) -> list[Job]:
    """Add the jobs that only Slurm knows of to those that are on this host."""
    known = {job.name for job in local} | {job.slurm_job for job in local}
    try:
        others = _jobs(_allocations(f"--user={user}"))
    except RankscopeError:
        if not local:
            raise
        return local  # A silent controller must not hide what runs right here.
    return local + [job for job in others if job.name not in known]


def jobs_named(name: str) -> list[Job]:
    """Return what ``JOB``, ``JOB.STEP`` or ``ARRAY_INDEX`` names."""
    id, _, step = name.partition(".")
    jobs = _jobs(_allocations(f"--jobs={id}"))
    return [job for job in jobs if not step or job.name.endswith(f".{step}")]


def steps_started_by(sruns: list[Process]) -> list[Job]:
    host = re.escape(os.uname().nodename.partition(".")[0])
    pids = "|".join(str(srun.pid) for srun in sruns)
    origin = re.compile(rf"SrunHost:Pid={host}(\.\S+)?:({pids})\b")
    return [
        step
        for step in _steps(_allocations(f"--user={sruns[0].owner}"))
        if origin.search(" ".join(_ask("scontrol", "show", "step", step.name)))
    ]


def hosts_of(slurm_job: str) -> list[str]:
    return [each.hosts for each in _allocations(f"--jobs={slurm_job}")]


def beside(slurm_job: str, hosts: list[str]) -> list[str]:
    """Return an srun that starts one task on each host, taking nothing from the job."""
    return [
        *("srun", f"--jobid={slurm_job}", f"--job-name={STEP_NAME}", "--overlap"),
        *(f"--nodelist={','.join(hosts)}", f"--nodes={len(hosts)}"),
        *(f"--ntasks={len(hosts)}", "--ntasks-per-node=1", "--cpus-per-task=1"),
        *("--mpi=none", "--mem=0", "--gres=none", "--cpu-bind=none", "--chdir=/"),
        *("--input=none", "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--quiet"),
        "--export=ALL",
    ]
