"""A Slurm and three ssh hosts, each real and in namespaces of its own.

    with Cluster("hosts") as cluster:
        with cluster.launch(mpi, cluster.on_hosts(mpi, "n1:2,n2:1"), program) as job:
            cluster.rankscope("stacks", job.pid)

Files are shared with the test, except /run and /dev/shm. Processes are not: a plain
``Cluster()`` is a host on which the test's own jobs are the only ones.
"""

import json
import os
import subprocess
from pathlib import Path

from mpi_jobs import PROGRAMS, Job, descendants, wait_until
from support import COMMAND, require, require_program

SSH = "/run/cluster/bin/ssh"
_NAMESPACES = ["--net", "--uts", "--pid", "--mount", "--ipc"]
_NEEDS = {
    "slurm": {"munged": "munge", "slurmctld": "slurmctld", "slurmd": "slurmd"},
    "hosts": {"sshd": "openssh-server", "ssh": "openssh-client"},
    "nodes": {},
}


class ClusterJob(Job):
    """A job on ``head``, whose ``pid`` is the launcher's as seen there."""

    def __init__(self, init, command, env, ready):
        self._init = init
        self._earlier = set(descendants(init))
        super().__init__(command, env, ready=ready)
        inner = wait_until(lambda: descendants(self.pid), "the launcher starts")[0]
        status = Path(f"/proc/{inner}/status").read_text()
        self.pid = int(status.partition("NSpid:")[2].splitlines()[0].split()[-1])

    def processes(self):
        later = [pid for pid in descendants(self._init) if pid not in self._earlier]
        return super().processes() + later

    def stop_command(self):
        self.process.wait()  # nsenter reaps the launcher, and then leaves


class Cluster:
    """The host ``head``, and parts of cluster.sh: ``slurm``, ``hosts``, ``nodes``."""

    def __init__(self, *parts):
        require(os.geteuid() == 0, "needs root, to make private namespaces")
        require_program("ip", "iproute2")
        for part in parts:
            for program, package in _NEEDS[part].items():
                require_program(program, package)
        self.variables = {
            "SLURM_CONF": "/run/cluster/slurm.conf",
            "TMPDIR": "/dev/shm",
            "OMPI_MCA_btl_vader_backing_directory": "/dev/shm",
            "PATH": f"{Path(SSH).parent}:{os.environ['PATH']}",
        }
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        self._holder = subprocess.Popen(
            [*unshare, "bash", PROGRAMS / "cluster.sh", *parts],
            env=os.environ | self.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self._init = descendants(self._holder.pid)[0]

    def command(self, *command, cwd=None):
        """Return a command line that runs ``command`` on ``head``."""
        enter = ["nsenter", f"--target={self._init}", *_NAMESPACES]
        folder = ["env", f"--chdir={cwd or os.getcwd()}"]
        return [*enter, *folder, *map(str, command)]

    def run(self, *command, env=None, cwd=None):
        return subprocess.run(
            self.command(*command, cwd=cwd),
            env=(env or os.environ) | self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def rankscope(self, *args, status=0, **options):
        done = self.run(COMMAND, *args, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def rankscope_json(self, command, *args, **options):
        return json.loads(self.rankscope(command, "--json", *args, **options).stdout)

    def launch(self, mpi, launcher, *command, ready="ready", quiet=True, env=None):
        """Start a job on ``head``, as ``Mpi.launch`` does on this machine."""
        env = mpi.environment(quiet) | self.variables | (env or {})
        return ClusterJob(self._init, self.command(*launcher, *command), env, ready)

    def on_hosts(self, mpi, slots):
        """Return a launcher that fills ``slots``, such as ``n1:2,n2:1,n3:1``."""
        count = sum(int(host.partition(":")[2]) for host in slots.split(","))
        if mpi.family == "mpich":
            ssh = ["-launcher", "ssh", "-launcher-exec", SSH, "-hosts", slots]
        elif mpi.wheel:
            agent = ["--prtemca", "plm_ssh_agent", SSH, "--prefix", str(mpi.prefix)]
            ssh = [*agent, "--host", slots, "-x", "LD_PRELOAD"]
        else:
            ssh = ["--mca", "plm_rsh_agent", SSH, "--host", slots, "-x", "LD_PRELOAD"]
        return [*mpi.launcher(count), *ssh]

    def srun(self, mpi, ranks):
        """Return Slurm's launcher, with the start-up protocol that ``mpi`` speaks."""
        protocol = "pmix" if mpi.family == "openmpi" else "pmi2"
        return ["srun", f"--mpi={protocol}", "--time=3", "-n", str(ranks)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()
