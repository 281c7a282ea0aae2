"""Unwind every thread of some processes, as each was at one instant.

Threads are stopped only while the top of their stack is copied; unwinding comes after.
If it leaves the copy, because the stack is deep or a handler runs on an alternate
stack, the thread is copied again with the pages that were lacking. No frame is taken
from memory that was read while the thread ran.
"""

import errno
import os
import time
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import PAGE, AddressSpace, Modules
from rankscope.binary.unwind import MachineFrame, Reader, Unwinder
from rankscope.errors import UnavailableError
from rankscope.live import procfs
from rankscope.live.problems import Failure
from rankscope.live.process_space import ProcessSpace
from rankscope.live.ptrace import Copy, Request, copy_threads

# For each attempt. A blocked rank of a small program uses 6 to 14 kB.
_STACK_BYTES = (32 << 10, 128 << 10, 512 << 10, 512 << 10)
_MOST_PAGES = 2048  # 8 MiB, which takes about 3 ms to copy
_RIVAL_PATIENCE = 0.5  # seconds for another rankscope to let go

EXITED = Failure("exited")

type Ranges = tuple[tuple[int, int], ...]


class ThreadSnapshot(NamedTuple):
    tid: int
    frames: list[MachineFrame]
    """Innermost first."""
    complete: bool
    """Whether the frames reach the start of the thread."""
    read: Reader
    """Reads ``(address, size)`` from the copied stack or, outside it, the process."""
    was_stopped: bool = False
    """Whether a signal had stopped it."""
    seconds_held: float = 0.0


class ProcessSnapshot(NamedTuple):
    pid: int
    space: AddressSpace
    threads: list[ThreadSnapshot]
    """The main thread first. Empty if there is a ``failure``."""
    failure: Failure | None = None
    lost_threads: tuple[Failure, ...] = ()


class _Memory:
    """A thread's copy, which notes the pages that had to be read from the process."""

    def __init__(self, copy: Copy, space: AddressSpace) -> None:
        self.lacking: set[int] = set()
        self._space = space
        self._stack, self._start = copy.stack, copy.stack_start
        self._pages = {
            first + at: data[at : at + PAGE]
            for first, data in copy.ranges
            for at in range(0, len(data), PAGE)
        }
        self._later: dict[int, bytes] = {}

    def copied(self, address: int, size: int) -> bytes:
        at = address - self._start
        if 0 <= at <= len(self._stack) - size:
            return self._stack[at : at + size]
        return _from_pages(self._pages, address, size)

    def explore(self, address: int, size: int) -> bytes:
        if data := self.copied(address, size):
            return data
        for page in range(address & -PAGE, address + size, PAGE):
            if page not in self._later:
                self._later[page] = self._space.read(page, PAGE)
                if self._later[page]:
                    self.lacking.add(page)
        return _from_pages(self._later, address, size)

    def read(self, address: int, size: int) -> bytes:
        return self.copied(address, size) or self._space.read(address, size)

    def wanted(self) -> Ranges:
        """Return the ranges to copy next time, with a page to spare on either side."""
        near = {page + step for page in self.lacking for step in (-PAGE, 0, PAGE)}
        pages = [x for x in sorted(near | set(self._pages)) if self._space.read(x, 1)]
        ranges: list[tuple[int, int]] = []
        for page in pages[:_MOST_PAGES]:
            if ranges and sum(ranges[-1]) == page:
                ranges[-1] = ranges[-1][0], ranges[-1][1] + PAGE
            else:
                ranges.append((page, PAGE))
        return tuple(ranges)


def _from_pages(pages: dict[int, bytes], address: int, size: int) -> bytes:
    at = address % PAGE
    data = pages.get(address - at, b"")[at : at + size]
    while data and len(data) < size and (more := pages.get(address + len(data))):
        data += more[: size - len(data)]
    return data if len(data) == size else b""


class Snapshotter:
    """Takes snapshots, whose frames are valid while ``modules`` is open."""

    def __init__(self, modules: Modules) -> None:
        if os.uname().machine != abi.MACHINE:
            raise UnavailableError(
                f"stacks cannot be read on {os.uname().machine}, only on x86-64",
                "'rankscope jobs' and 'rankscope signal' work here.",
            )
        self.modules = modules

    def take(
        self, pids: Iterable[int], all_threads: bool = True
    ) -> list[ProcessSnapshot]:
        """Return a snapshot of each process, or of only its main thread."""
        tids = {pid: _threads_of(pid) if all_threads else [pid] for pid in pids}
        return self.take_threads(tids)

    def take_threads(self, tids: dict[int, list[int]]) -> list[ProcessSnapshot]:
        """Return a snapshot of each pid's given threads. The first must be had."""
        spaces = {pid: ProcessSpace(pid, self.modules) for pid in tids}
        outcomes = _unwind({tid: spaces[pid] for pid in tids for tid in tids[pid]})
        snapshots = []
        for pid, threads in tids.items():
            found = [outcomes[tid] for tid in threads]
            if isinstance(found[0], Failure):
                snapshots.append(ProcessSnapshot(pid, spaces[pid], [], found[0]))
                continue
            seen = [each for each in found if isinstance(each, ThreadSnapshot)]
            lost = tuple(x for x in found if isinstance(x, Failure) and x != EXITED)
            snapshots.append(ProcessSnapshot(pid, spaces[pid], seen, None, lost))
        return snapshots


def _threads_of(pid: int) -> list[int]:
    return [pid, *(tid for tid in procfs.numbered(f"/proc/{pid}/task") if tid != pid)]


def _unwind(spaces: dict[int, ProcessSpace]) -> dict[int, ThreadSnapshot | Failure]:
    outcomes: dict[int, ThreadSnapshot | Failure] = {}
    wanted: dict[int, Ranges] = dict.fromkeys(spaces, ())
    for attempt, stack_bytes in enumerate(_STACK_BYTES, 1):
        copies = _copy([Request(tid, stack_bytes, x) for tid, x in wanted.items()])
        is_last, wanted = attempt == len(_STACK_BYTES), {}
        for space, tids in groupby(copies, spaces.__getitem__):
            unwinder = Unwinder(space)
            with space.querying():
                for tid in tids:
                    outcomes[tid], more = _thread(tid, copies[tid], unwinder, is_last)
                    wanted |= {tid: more} if more else {}
        if not wanted:
            break
    return outcomes


def _thread(
    tid: int, copy: Copy | int, unwinder: Unwinder, is_last: bool
) -> tuple[ThreadSnapshot | Failure, Ranges]:
    """Unwind a copy. If that leaves it, also return what the next must include."""
    if isinstance(copy, int):
        return _explain(tid, copy), ()
    memory = _Memory(copy, unwinder.space)
    read = memory.copied if is_last else memory.explore
    frames, complete = unwinder.frames(
        copy.registers, copy.stack, copy.stack_start, read
    )
    if not complete and procfs.Process(tid).has_exited:
        return EXITED, ()
    thread = ThreadSnapshot(
        tid, frames, complete, memory.read, copy.was_stopped, copy.seconds
    )
    return thread, memory.wanted() if memory.lacking else ()


def _copy(requests: list[Request]) -> dict[int, Copy | int]:
    """Copy threads, waiting a moment for those that another snapshot holds."""
    copies = copy_threads(requests)
    deadline = time.monotonic() + _RIVAL_PATIENCE
    refused = [each for each in requests if copies[each.tid] == errno.EPERM]
    while refused:
        copies |= copy_threads(refused)
        refused = [each for each in refused if copies[each.tid] == errno.EPERM]
        if not refused or time.monotonic() > deadline:
            break
        time.sleep(0.01)
    return copies


def _explain(tid: int, error: int) -> Failure:
    thread = procfs.Process(tid)
    if error == errno.ESRCH or thread.has_exited:
        return EXITED
    if error == errno.ETIMEDOUT and thread.state == "D":
        place = procfs.read(f"/proc/{tid}/wchan").decode().lstrip("0")
        return Failure(
            "in uninterruptible sleep" + (f" (in {place})" if place else ""),
            "It waits in the kernel, most often for a file system or a device.",
        )
    if error == errno.ETIMEDOUT:
        return Failure("did not get to run", "It is frozen, or its host is overloaded.")
    scope = procfs.read("/proc/sys/kernel/yama/ptrace_scope").decode().strip()
    return refusal(procfs.status(tid), thread.owner, scope)


def refusal(status: dict[str, str], owner: int, yama_scope: str) -> Failure:
    """Say why the kernel refused to attach to a thread with this ``/proc`` status."""
    if tracer := int(status.get("TracerPid", "0")):
        return Failure(
            f"already has a debugger ({procfs.Process(tracer).name})",
            "Ask that debugger for the stack, or detach it.",
        )
    cause = "cannot attach: permission denied"
    cores = "Or end the job with core dumps on, and use 'rankscope stacks --core'."
    if os.getuid() not in (0, owner):
        why = "The process is another user's, is setuid or has forbidden inspection."
        return Failure(cause, f"{why}\nRun this as root.\n{cores}")
    if yama_scope == "1":
        return Failure(
            cause,
            "kernel.yama.ptrace_scope is 1 there, so only a process's ancestors may "
            "attach to it.\nNext time, start the job with:  rankscope run -- mpirun ..."
            "\nFor this job, root can run:  sysctl kernel.yama.ptrace_scope=0",
        )
    if yama_scope in ("2", "3"):
        who = "only root may attach" if yama_scope == "2" else "nobody may attach"
        why = f"kernel.yama.ptrace_scope is {yama_scope} there, so {who}."
    else:
        why = "A container or a security policy forbids ptrace (--cap-add=SYS_PTRACE)."
    instead = "Under 'rankscope run', 'rankscope why' needs no attaching."
    return Failure(cause, f"{why}\n{instead}\n{cores}")
