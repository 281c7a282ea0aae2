"""Read ``/proc``. A process may vanish at any moment, and then reads as empty."""

import os
from collections.abc import Iterator
from functools import cached_property


def read(path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = b""
        while chunk := os.read(descriptor, 65536):
            data += chunk
        return data
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def numbered(folder: str) -> list[int]:
    """Return the pids, thread ids or descriptors that a folder lists."""
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def status(pid: int) -> dict[str, str]:
    """Return the fields of ``/proc/PID/status``. The id of any thread will do."""
    lines = os.fsdecode(read(f"/proc/{pid}/status")).split("\n")
    return {key: value.strip() for key, _, value in (x.partition(":") for x in lines)}


class Environment:
    """The variables that a process was started with."""

    def __init__(self, block: bytes) -> None:
        self._block = b"\0" + block + b"\0"

    def __getitem__(self, name: str) -> str:
        """Return a variable, or the empty string."""
        start = self._block.find(b"\0%b=" % name.encode())
        if start < 0:
            return ""
        start += len(name) + 2
        return os.fsdecode(self._block[start : self._block.find(0, start)])

    def number(self, name: str) -> int | None:
        value = self[name]
        return int(value) if value.isdecimal() and len(value) < 11 else None


class Process:
    """A process or thread as it was when first asked about. See proc_pid_stat(5)."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    @cached_property
    def _stat(self) -> list[bytes]:
        head, _, tail = read(f"/proc/{self.pid}/stat").rpartition(b")")
        fields = tail.split() or [b"X", *[b"0"] * 50]
        return [b"", b"", head.partition(b"(")[2], *fields]  # numbered as in the manual

    @property
    def name(self) -> str:
        return os.fsdecode(self._stat[2])

    @property
    def state(self) -> str:
        """R, S, D (uninterruptible), T (stopped), t (traced), Z, or X if it is gone."""
        return self._stat[3].decode()

    @property
    def has_exited(self) -> bool:
        return self.state in "ZX"

    @property
    def parent(self) -> int:
        return int(self._stat[4])

    @property
    def cpu_ticks(self) -> int:
        return int(self._stat[14]) + int(self._stat[15])

    @property
    def threads(self) -> int:
        return int(self._stat[20])

    @property
    def virtual_bytes(self) -> int:
        return int(self._stat[23])

    @property
    def resident_bytes(self) -> int:
        return int(self._stat[24]) * os.sysconf("SC_PAGE_SIZE")

    @property
    def core(self) -> int:
        return int(self._stat[39])

    @cached_property
    def owner(self) -> int:
        try:
            return os.stat(f"/proc/{self.pid}").st_uid
        except OSError:
            return -1

    @cached_property
    def arguments(self) -> list[str]:
        words = read(f"/proc/{self.pid}/cmdline").removesuffix(b"\0").split(b"\0")
        return list(map(os.fsdecode, words))

    @cached_property
    def environment(self) -> Environment:
        return Environment(read(f"/proc/{self.pid}/environ"))

    def namespace(self, kind: str) -> str:
        return link(f"/proc/{self.pid}/ns/{kind}")

    @cached_property
    def is_on_another_host(self) -> bool:
        """Whether it has a host name of its own, as in a container."""
        return self.namespace("uts") not in ("", link("/proc/self/ns/uts"))


class Processes(dict[int, Process]):
    """The processes of a user, or of everyone. Others are read on demand."""

    def __init__(self, user: int | None = None) -> None:
        super().__init__()
        self.listed = [self[pid] for pid in numbered("/proc")]
        if user is not None:
            self.listed = [each for each in self.listed if each.owner == user]

    def __missing__(self, pid: int) -> Process:
        process = self[pid] = Process(pid)
        return process

    def lineage(self, pid: int) -> Iterator[Process]:
        """Yield a process and then its ancestors."""
        seen = {0}
        while pid not in seen:
            seen.add(pid)
            yield self[pid]
            pid = self[pid].parent

    @cached_property
    def _children(self) -> dict[int, list[Process]]:
        children: dict[int, list[Process]] = {}
        for process in self.listed:
            children.setdefault(process.parent, []).append(process)
        return children

    def descendants(self, pid: int) -> list[Process]:
        found = list(self._children.get(pid, ()))
        for process in found:
            found += self._children.get(process.pid, ())
        return found
