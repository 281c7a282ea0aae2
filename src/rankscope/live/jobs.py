"""Find the user's MPI jobs, and the processes of their ranks on this host."""

import os
from typing import NamedTuple
lazy import pwd

from rankscope.errors import InputError, RankscopeError, UsageError
from rankscope.live import launchers, libraries, procfs
from rankscope.live.launchers import SLURM, Identity
from rankscope.live.procfs import Process, Processes
lazy from rankscope.live import slurm

AGENT_VARIABLE = "RANKSCOPE_AGENT"
ALLOCATION = "Slurm allocation"
SINGLE = "single process"


class Rank(NamedTuple):
    rank: int
    pid: int


class Job(NamedTuple):
    """A running job, as far as this host knows it."""

    name: str
    """What ``find_job`` takes: the launcher's pid, or Slurm's ``JOB.STEP``."""
    launcher: str
    key: str
    size: int = 0
    """0 if no rank is on this host to tell."""
    command: str = ""
    ranks: tuple[Rank, ...] = ()
    """Those on this host."""
    root: int | None = None
    """The pid of the launcher or, on its other hosts, of its daemon."""
    slurm_job: str = ""
    hosts: tuple[str, ...] = ()
    """Names or patterns like ``n[1-3]``. If empty, they are learnt from ``root``."""

    @property
    def tested(self) -> bool:
        return self.launcher not in launchers.UNTESTED

    def __str__(self) -> str:
        return f"{self.name} ({self.command or self.launcher})"


def list_jobs(user: int | None = None) -> list[Job]:
    """Return the jobs of a user id, by default ours: those here, and Slurm's."""
    user = os.getuid() if user is None else user
    return slurm.completed(local_jobs(Processes(user)), user)


def find_job(name: str | int | None = None, any_program: bool = False) -> Job:
    """Return the job that a pid or a Slurm id names, or else the user's only job.

    The pid is that of the launcher, of any other ancestor of the ranks, or of a rank.
    With ``any_program``, a process that is no part of a job counts as a job of one.
    """
    if name is None:
        jobs = local_jobs(Processes(os.getuid())) or list_jobs()
        if not jobs:
            raise RankscopeError(
                "you have no MPI job running here",
                "Run this as the job's owner, on the launcher's host or a rank's.",
            )
        return _only(jobs, "you have")
    name = str(name).strip()
    if not name.isascii() or not name.replace("_", "", 1).replace(".", "", 1).isdigit():
        remedy = "Give the launcher's pid or a Slurm job id: see 'rankscope jobs'."
        raise UsageError(f"{name!r} does not name a job", remedy)
    processes = visible_processes()
    jobs = local_jobs(processes)
    pid = int(name) if name.isdecimal() and len(name) < 10 else 0
    found = (
        [job for job in jobs if job.name == name]
        or [job for job in jobs if job.slurm_job == name]
        or [job for job in jobs if _descends(job, pid, processes)]
        or _through_slurm(name, pid, jobs, processes)
    )
    if found:
        return _only(found, f"{name} has")
    return _single_process(name, processes[pid], any_program)


def still_running(job: Job) -> Job | None:
    """Return a job as it is now, with the ranks that it has left."""
    try:
        now = find_job(job.name, job.launcher == SINGLE)
    except RankscopeError:
        return None
    return now._replace(hosts=job.hosts) if now.key == job.key else None


def user_id(name: str | None) -> int | None:
    try:
        return pwd.getpwnam(name).pw_uid if name else None
    except KeyError:
        raise InputError(f"there is no user {name!r}", "Give a login name.") from None


def visible_processes() -> Processes:
    """Return the processes whose variables we may read."""
    return Processes(os.getuid() or None)


def _only(jobs: list[Job], subject: str) -> Job:
    if len(jobs) > 1:
        choices = "\n".join(f"  {job}" for job in jobs)
        raise RankscopeError(f"{subject} {len(jobs)} jobs", f"Name one:\n{choices}")
    return jobs[0]


def _descends(job: Job, pid: int, processes: Processes) -> bool:
    members = [job.root or 0, *(rank.pid for rank in job.ranks)]
    return any(p.pid == pid for member in members for p in processes.lineage(member))


def _through_slurm(
    name: str, pid: int, jobs: list[Job], processes: Processes
) -> list[Job]:
    family = [processes[pid], *processes.descendants(pid)] if pid else []
    if sruns := [each for each in family if each.name == "srun"]:
        steps = slurm.steps_started_by(sruns)
    else:
        steps = slurm.jobs_named(name)
    here = {job.name: job for job in jobs}
    return [here.get(step.name, step) for step in steps]


def _single_process(name: str, process: Process, any_program: bool) -> Job:
    if process.has_exited:
        cause = f"there is no process or running Slurm job {name}"
        raise InputError(cause, "See 'rankscope jobs'.")
    if os.getuid() not in (0, process.owner):
        cause = f"process {name} belongs to another user, or forbids inspection"
        raise RankscopeError(cause, "Run this as the job's owner, or as root.")
    if not any_program and not _maps_mpi(process):
        cause = f"process {name} ({process.name}) has no MPI ranks beneath it"
        remedy = "They may not have started yet. See 'rankscope jobs'."
        raise InputError(cause, remedy)
    ranks = (Rank(0, process.pid),)
    return Job(name, SINGLE, name, 1, _command(process), ranks, process.pid)


def local_jobs(processes: Processes) -> list[Job]:
    """Return the jobs that have a rank or their launcher among ``processes``."""
    identities: dict[int, Identity] = {}
    for process in processes.listed:
        identity = launchers.identify(process, processes)
        if identity and not process.environment[AGENT_VARIABLE]:
            identities[process.pid] = identity
    groups: dict[tuple[str, str], dict[int, list[Process]]] = {}
    for pid, identity in identities.items():
        members = groups.setdefault((identity.launcher, identity.key), {})
        members.setdefault(identity.rank, []).append(processes[pid])
    found = (_job_of(members, identities, processes) for members in groups.values())
    jobs = [job for job in found if job]
    roots = {job.root for job in jobs}
    for process in processes.listed:
        if launchers.is_launcher(process.name) and process.pid not in roots:
            for job in _job_elsewhere(process, roots, processes):
                jobs = _with_launcher(job, jobs)
    # Jobs that one launcher has spawned go by the pids of their first ranks.
    names = [job.name for job in jobs]
    return [
        job._replace(name=str(job.ranks[0].pid))
        if job.ranks and job.name in names[:index]
        else job
        for index, job in enumerate(jobs)
    ]


def _with_launcher(launched: Job, jobs: list[Job]) -> list[Job]:
    """Add a launcher's job, whose ranks may be here after all, under srun or sshd."""
    for index, job in enumerate(jobs):
        if launchers.fits(job.key, launched.key):
            joined = job._replace(name=launched.name, root=launched.root)
            return [*jobs[:index], joined, *jobs[index + 1 :]]
    return [*jobs, launched]


def _job_of(
    members: dict[int, list[Process]],
    identities: dict[int, Identity],
    processes: Processes,
) -> Job | None:
    """Make a job of the processes that have each rank's variables, if they are one."""
    ranks, root = [], None
    for rank, family in sorted(members.items()):
        if any(_starts_ranks(each) for each in family):
            continue  # A Slurm step that only holds another launcher, or its daemons.
        process = _rank_process(family, processes)
        lineage = processes.lineage(process.pid)
        starter = next((each for each in lineage if each not in family), process)
        launcher = processes[starter.parent]
        if launchers.is_daemon(starter.name) and launchers.is_launcher(launcher.name):
            starter = launcher
        # Another host's processes can be visible, if that host is a container.
        elsewhere = launchers.is_daemon(starter.name) and starter.is_on_another_host
        if not elsewhere and process.pid != os.getpid():
            ranks.append(Rank(rank, process.pid))
            root = root or starter
    if root is None:
        return None
    first = processes[ranks[0].pid]
    launcher_kind, key, _, size = identities[first.pid]
    return Job(
        name=key if launcher_kind == SLURM else str(root.pid),
        launcher=launcher_kind,
        key=key,
        size=size and max(size, ranks[-1].rank + 1),
        command=_command(first),
        ranks=tuple(ranks),
        root=root.pid,
        slurm_job=first.environment["SLURM_JOB_ID"],
        hosts=_step_hosts(first) if launcher_kind == SLURM else (),
    )


def _starts_ranks(process: Process) -> bool:
    return launchers.is_launcher(process.name) or launchers.is_daemon(process.name)


def _step_hosts(process: Process) -> tuple[str, ...]:
    hosts = process.environment["SLURM_STEP_NODELIST"]
    return (hosts,) if hosts else ()


def _rank_process(family: list[Process], processes: Processes) -> Process:
    """Pick the rank itself from among its wrapper scripts and its children."""
    if len(family) == 1:
        return family[0]
    outermost_first = sorted(family, key=lambda p: len([*processes.lineage(p.pid)]))
    linked = next(filter(_maps_mpi, outermost_first), None)
    # With MPI linked statically, the rank has worked the most, and is no mere fork.
    programs = [
        p for p in outermost_first if processes[p.parent].arguments != p.arguments
    ]
    return linked or max(reversed(programs or family), key=lambda p: p.cpu_ticks)


def _maps_mpi(process: Process) -> bool:
    return libraries.maps_mpi(procfs.read(f"/proc/{process.pid}/maps"))


def _command(process: Process) -> str:
    program, *arguments = process.arguments
    return " ".join([os.path.basename(program), *arguments])


def _job_elsewhere(
    launcher: Process, roots: set[int | None], processes: Processes
) -> list[Job]:
    children = processes.descendants(launcher.pid)
    if any(p.pid in roots or launchers.is_launcher(p.name) for p in children):
        return []  # only a script of the launcher's name
    if not (started := launchers.started_by(launcher, children)):
        return []
    slurm_job = launcher.environment["SLURM_JOB_ID"]
    name, command = str(launcher.pid), _command(launcher)
    return [Job(name, *started, 0, command, (), launcher.pid, slurm_job)]
