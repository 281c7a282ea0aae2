"""See whether data is moving between ranks, by means that are the same for any MPI.

Two ranks that each wait for the other are healthy if a long message is on its way.
It then shows in shared memory, in the queues of sockets, or in the counts of I/O.
"""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from rankscope.binary.address_space import PAGE
from rankscope.live import procfs
from rankscope.live.ptrace import Reader

_SHARED = re.compile(rb"^(\w+)-(\w+) rw-s (\w+) (\S+ \d+) +(.*)$", re.MULTILINE)
# Reading a device's registers may disturb it, and a rank's own state counts its polls.
_NOT_TRAFFIC = re.compile(
    rb"/dev/(?!shm/|hugepages/|zero)|/sys/|anon_inode|.*rankscope-state"
)
_FABRICS = (
    "/dev/infiniband/",
    "/dev/cxi",
    "/dev/hfi1",
    "/dev/ipath",
    "/dev/kgni",
    "/dev/bxi",
)
_MOST_PAGES = 2048  # of each segment; a transport's queues are at its start
_LONGEST_READ = 1 << 18
_RETRANSMITTING = b"01:"
_IDLE_BYTES = 1 << 16


class SharedMemory:
    """The shared pages that processes have touched. Reading others would fill them."""

    def __init__(self, pids: list[int]) -> None:
        pages: dict[tuple[bytes, int], tuple[int, int]] = {}
        for pid in pids:
            with suppress(OSError):
                pages.update(_touched_pages(pid))
        self._runs: list[tuple[int, int, int]] = []  # a pid, an address and a size
        for pid, address in sorted(pages.values()):
            last, start, size = self._runs[-1] if self._runs else (0, 0, 0)
            if (last, start + size) == (pid, address) and size < _LONGEST_READ:
                self._runs[-1] = pid, start, size + PAGE
            else:
                self._runs.append((pid, address, PAGE))
        self._reader = Reader()
        self._digest = self._read()

    def _read(self) -> int:
        digest = 0
        for run in self._runs:
            digest = zlib.crc32(self._reader.read(*run), digest)
        return digest

    @property
    def has_changed(self) -> bool:
        return self._read() != self._digest


def _touched_pages(pid: int) -> Iterator[tuple[tuple[bytes, int], tuple[int, int]]]:
    """Yield each page's file and offset, with the pid and its address there."""
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for *numbers, file, path in _SHARED.findall(procfs.read(f"/proc/{pid}/maps")):
            if _NOT_TRAFFIC.match(path):
                continue
            start, end, offset = (int(number, 16) for number in numbers)
            count = min((end - start) // PAGE, _MOST_PAGES)
            entries = os.pread(pagemap.fileno(), 8 * count, 8 * (start // PAGE))
            for present in re.finditer(rb"[\x80-\xff]", entries[7::8]):
                at = present.start() * PAGE
                yield (file, offset + at), (pid, start + at)


class Connections:
    """The sockets and files of some processes. ``busy`` has those seen to use them."""

    def __init__(self, pids: list[int]) -> None:
        self.busy: set[int] = set()
        self.has_fabric = False
        """Whether they have a network card that moves data unseen by the kernel."""
        self._owners: dict[bytes, int] = {}
        for pid in pids:
            for descriptor in procfs.numbered(f"/proc/{pid}/fd"):
                target = procfs.link(f"/proc/{pid}/fd/{descriptor}")
                self.has_fabric |= target.startswith(_FABRICS)
                if target.startswith("socket:["):
                    self._owners[target[8:-1].encode()] = pid
        self._queues: dict[bytes, bytes] = {}
        self._transferred = {pid: _transferred(pid) for pid in pids}

    def look(self) -> None:
        for pid, before in self._transferred.items():
            if _transferred(pid) - before > _IDLE_BYTES:
                self.busy.add(pid)
        for pid in list(self._transferred)[:1]:
            tables = (
                procfs.read(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")
            )
            for row in (line.split() for x in tables for line in x.splitlines()[1:]):
                queues, timer, inode = row[4], row[5], row[9]
                if inode in self._owners and (
                    self._queues.setdefault(inode, queues) != queues
                    or timer.startswith(_RETRANSMITTING)
                ):
                    self.busy.add(self._owners[inode])


def _transferred(pid: int) -> int:
    """Return the bytes that a process has read and written."""
    return sum(map(int, procfs.read(f"/proc/{pid}/io").split()[1:4:2]))
