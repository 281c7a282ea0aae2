"""Start agents on a job's hosts, and collect their replies until the time is up."""

import os
import subprocess
import sys
import time
from typing import Any

from ClusterShell.NodeSet import NodeSet, NodeSetException

from rankscope.errors import InputError, RankscopeError
from rankscope.live import agent, slurm, ssh
from rankscope.live.hosts import Answer, Task, run_here
from rankscope.live.jobs import AGENT_VARIABLE, Job, visible_processes
from rankscope.live.problems import Failure
from rankscope.ranks import RankSet
from rankscope.version import __version__

# An agent needs these to start, and to find what we would find.
_FORWARDED = ("PYTHONPATH", "LD_LIBRARY_PATH", "RANKSCOPE_DEBUG_PATH")
_MOST_HOSTS = 1 << 20

type Reply = dict[str, Any]


def reach(
    job: Job, task: Task, options: Any, ranks: RankSet | None, timeout: float
) -> tuple[int, list[Answer], dict[str, Failure]]:
    """Return the job's size, the hosts' answers, and why other hosts gave none."""
    route = _Route(job, timeout)
    here = [each for each in job.ranks if ranks is None or each.rank in ranks]
    if not route.hosts:
        return job.size, [run_here(task, here, options)] if here else [], {}
    request = {
        "version": __version__,
        "job": [job.launcher, job.key],
        "task": [task.__module__.removeprefix("rankscope."), task.__name__],
        "options": options,
        "ranks": str(ranks or ""),
        "timeout": timeout,
        "skip": "",
    }
    # This host's share also goes to an agent, so that all hosts work at one time.
    local = _Command(_agent(request), timeout) if job.ranks else None
    try:
        remote = _agent(request | {"skip": agent.place() if local else ""})
        replies = route.run(remote, route.hosts)
        if local:
            replies += route.settle([os.uname().nodename], *local.finish())
    finally:
        if local:
            local.end()
    # A launcher of many hosts leaves it to the first daemons to start the others.
    while further := route.untried(replies):
        replies += route.run(remote, further)
    if len({reply["key"] for reply in replies if "key" in reply}) > 1:
        cause = f"Slurm job {job.name} holds several MPI jobs"
        raise RankscopeError(cause, "Run this where their launchers run, and name one.")
    # A host with two names answers twice.
    answering = {each["ranks"][0]: each for each in replies if each.get("ranks")}
    answers = [Answer(x["host"], x["ranks"], x["result"]) for x in answering.values()]
    size = max([job.size, *(reply.get("size", 0) for reply in replies)])
    return size, answers, route.failures


def _agent(request: dict[str, Any]) -> list[str]:
    variables = [f"{x}={os.environ[x]}" for x in _FORWARDED if x in os.environ]
    python = [sys.executable, "-P", "-m", "rankscope.live.agent"]
    packed = agent.pack(request).decode()
    return ["env", f"{AGENT_VARIABLE}=1", *variables, *python, packed]


def _expanded(patterns: list[str]) -> list[str]:
    try:
        hosts = NodeSet.fromlist(patterns)
        if len(hosts) <= _MOST_HOSTS and not any(x.startswith("-") for x in hosts):
            return list(hosts)
    except NodeSetException:
        pass
    cause = f"{','.join(patterns)!r} is not a list of hosts"
    raise InputError(cause, "Write hosts like node[01-04],gpu7.")


def _short(host: str) -> str:
    name = host.rpartition("@")[2]
    return name if name.replace(".", "").isdecimal() else name.partition(".")[0]


class _Route:
    """The way to a job's other hosts: Slurm, unless the launcher itself used ssh."""

    def __init__(self, job: Job, timeout: float) -> None:
        self.failures: dict[str, Failure] = {}
        self._timeout = timeout
        processes = visible_processes()
        root = processes[job.root] if job.root else None
        below = ssh.hosts_below(root.pid, processes) if root else []
        self._slurm_job = "" if below else job.slurm_job
        self._ssh = ssh.client(root, processes)
        if job.hosts or below:
            patterns = list(job.hosts) or below
        elif self._slurm_job:
            patterns = slurm.hosts_of(self._slurm_job)
        else:
            patterns = ssh.connected_hosts(root.pid) if root else []
        self._tried = {_short(os.uname().nodename)} if job.ranks else set()
        self.hosts = self._new(_expanded(patterns))

    def _new(self, hosts: list[str]) -> list[str]:
        fresh = {_short(x): x for x in hosts if _short(x) not in self._tried}
        self._tried.update(fresh)
        return list(fresh.values())

    def untried(self, replies: list[Reply]) -> list[str]:
        further = [host for reply in replies for host in reply.get("further", ())]
        return self._new(_expanded(further))

    def run(self, command: list[str], hosts: list[str]) -> list[Reply]:
        if not self._slurm_job:
            lines, complaints = ssh.run(self._ssh, hosts, command, self._timeout)
            return [
                reply
                for host in hosts
                for reply in self.settle([host], lines[host], complaints.get(host, ""))
            ]
        srun = _Command(slurm.beside(self._slurm_job, hosts) + command, self._timeout)
        try:
            return self.settle(hosts, *srun.finish())
        finally:
            srun.end()

    def settle(
        self, hosts: list[str], lines: list[bytes], complaint: str
    ) -> list[Reply]:
        """Return the replies in the output of some hosts, and note the failures."""
        replies = list(agent.replies(lines))
        if len(hosts) == 1:
            replies = [reply | {"host": hosts[0]} for reply in replies]
        for host in set(hosts) - {reply["host"] for reply in replies}:
            self.failures[host] = self._failure(complaint.replace(host, "HOST"))
        for reply in replies:
            if "failure" in reply:
                self.failures[reply["host"]] = Failure(*reply["failure"])
        return replies

    def _failure(self, complaint: str) -> Failure:
        if not complaint:
            remedy = "The host may be down or overloaded. --timeout allows more time."
            return Failure(f"no answer in {self._timeout:g} s", remedy)
        return Failure(
            f"no answer: {complaint}",
            "Each host needs this installation of rankscope, at the same path.\n"
            "Outside Slurm it also needs ssh without a password (see RANKSCOPE_SSH).",
        )


class _Command:
    """A command whose output counts, as far as it has come, when its time is up."""

    def __init__(self, command: list[str], timeout: float) -> None:
        self._deadline = time.monotonic() + timeout
        self._process = subprocess.Popen(
            command,
            env=slurm.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def finish(self) -> tuple[list[bytes], str]:
        """Return the lines of output, and the last complaint."""
        try:
            left = max(self._deadline - time.monotonic(), 0.5)
            output, errors = self._process.communicate(timeout=left)
        except subprocess.TimeoutExpired as late:
            output, errors = late.output or b"", b""
        return output.splitlines(), ssh.last_line(errors)

    def end(self) -> None:
        self._process.terminate()  # srun then ends its own step, and no other
        try:
            self._process.communicate(timeout=1)
        except subprocess.TimeoutExpired:
            self._process.kill()
