"""Learn from a launcher which hosts it has reached and how, and reach them likewise."""

import os
import re
import shlex
import socket
from collections.abc import Iterator

lazy from ClusterShell.NodeSet import NodeSet
lazy from ClusterShell.Task import task_self

from rankscope.live import procfs
from rankscope.live.procfs import Process, Processes

_OPTIONS_WITH_VALUE = "BbcDEeFIiJLlmOoPpQRSWw"
_FORWARDINGS = ("-D", "-L", "-R", "-W", "-w")
_AGENT_SETTINGS = ("plm_rsh_agent", "orte_rsh_agent", "plm_ssh_agent")
_DAEMON = re.compile(r"orted|prted|hydra_|pmi_proxy")
_ESTABLISHED = "01"
FANOUT = 256


def split_command(arguments: list[str]) -> tuple[list[str], str] | None:
    """Return the options and the host of an ssh command line."""
    options: list[str] = []
    words = iter(arguments[1:])
    for word in words:
        if not word.startswith("-"):
            return options, word
        letters = word[1:]
        at = next((i for i, x in enumerate(letters) if x in _OPTIONS_WITH_VALUE), None)
        option = [word, next(words, "")] if at == len(letters) - 1 else [word]
        if word != "--" and not word.startswith(_FORWARDINGS):
            options += option
    return None


def _connections(root: int, processes: Processes) -> Iterator[tuple[list[str], str]]:
    for child in processes.descendants(root):
        if child.name != "ssh" or not _DAEMON.search(" ".join(child.arguments)):
            continue
        if found := split_command(child.arguments):
            yield [procfs.link(f"/proc/{child.pid}/exe"), *found[0]], found[1]


def hosts_below(root: int, processes: Processes) -> list[str]:
    """Return the hosts on which a launcher or daemon keeps a daemon under ssh."""
    return list(dict.fromkeys(host for _, host in _connections(root, processes)))


def connected_hosts(launcher: int) -> list[str]:
    """Return the hosts that hold a TCP connection to a launcher: its daemons'."""
    folder = f"/proc/{launcher}/fd"
    sockets = {procfs.link(f"{folder}/{number}") for number in procfs.numbered(folder)}
    peers = set()
    for line in procfs.read(f"/proc/{launcher}/net/tcp").decode().splitlines()[1:]:
        _, here, there, state, *_, inode = line.split()[:10]
        ours = f"socket:[{inode}]" in sockets and state == _ESTABLISHED
        if ours and here[:8] != there[:8]:
            peers.add(socket.inet_ntoa(bytes.fromhex(there[:8])[::-1]))
    return sorted(socket.getnameinfo((peer, 0), 0)[0] for peer in peers)


def client(root: Process | None, processes: Processes) -> list[str]:
    """Return the ssh command to use: the user's choice, or else the launcher's own."""
    if chosen := os.environ.get("RANKSCOPE_SSH"):
        return shlex.split(chosen)
    # Never run a program that another user chose.
    if root is None or root.owner != os.getuid():
        return ["ssh"]
    for command, _ in _connections(root.pid, processes):
        return command
    settings = dict(zip(root.arguments, root.arguments[1:], strict=False))
    for name in _AGENT_SETTINGS:
        variables = (root.environment[f"{x}_MCA_{name}"] for x in ("OMPI", "PRTE"))
        if agent := settings.get(name) or max(variables):
            return agent.partition(":")[0].split()
    return ["ssh"]


def run(
    ssh: list[str], hosts: list[str], command: list[str], timeout: float
) -> tuple[dict[str, list[bytes]], dict[str, str]]:
    """Run a command on all hosts. Return each host's lines, and its last complaint."""
    task = task_self()
    task.set_info("ssh_path", shlex.join(ssh))
    task.set_info("fanout", FANOUT)
    task.set_info("connect_timeout", max(1, round(timeout)))
    nodes = NodeSet.fromlist(hosts)
    worker = task.shell(
        shlex.join(command), nodes=nodes, stderr=True, stdin=False, timeout=timeout
    )
    task.resume()
    lines: dict[str, list[bytes]] = {host: [] for host in hosts}
    lines |= {host: list(buffer) for host, buffer in worker.iter_node_buffers()}
    complaints = {host: last_line(bytes(x)) for host, x in worker.iter_node_errors()}
    return lines, complaints | dict.fromkeys(worker.iter_keys_timeout(), "")


def last_line(errors: bytes) -> str:
    return errors.decode(errors="replace").strip().rpartition("\n")[2]
