# cython: wraparound=False
"""Stop threads for a few microseconds each, and copy their registers and stacks.

The job must come to no harm, even if rankscope is killed at the worst moment:

- ``PTRACE_SEIZE`` and ``PTRACE_INTERRUPT`` send no signal, so the kernel resumes a
  thread whose tracer dies, and leaves it stopped only if it was stopped before.
- A stop is only peeked at (``WNOWAIT``). Reaping one that holds a signal would make
  the tracer its only keeper.
- A thread that never stops cannot be detached from, except by the tracer's exit. So
  the tracer is a thread made for the purpose.
- The tracer runs no bytecode and keeps the GIL while threads stop, so that neither
  the garbage collector nor a busy thread of ours can prolong a stop.
"""

from __future__ import annotations

import errno
import os
import signal
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import cython
from cython.cimports.libc.errno import errno as last_error
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.posix.uio import iovec
from cython.cimports.posix.unistd import usleep
from cython.cimports.rankscope.live.ptrace import (
    P_ALL,
    process_vm_readv,
    ptrace,
    sched_yield,
    siginfo_t,
    waitid,
)

from rankscope.binary import abi_x86_64 as abi
from rankscope.live import procfs

_PTRACE_POKEUSER, _PTRACE_GETREGS, _PTRACE_DETACH = 6, 12, 17
_PTRACE_SEIZE, _PTRACE_INTERRUPT = 0x4206, 0x4207
_OWN_TRACEES = 0x40000000 | 0x20000000  # __WALL | __WNOTHREAD
_PEEK = os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _OWN_TRACEES
_ERESTARTNOHAND = 514
_WORD = (1 << 64) - 1
_LARGE_COPY = 256 << 10

# Seconds for which a thread may be in uninterruptible sleep, or wait for a core.
_SLEEP_PATIENCE, _QUEUE_PATIENCE = 0.3, 5.0
_CHECK_INTERVAL = 0.02


class Request(NamedTuple):
    """What to copy: ``stack_bytes`` from the stack pointer up, and ``ranges``."""

    tid: int
    stack_bytes: int
    ranges: tuple[tuple[int, int], ...] = ()


class Copy(NamedTuple):
    registers: bytes
    stack_start: int
    stack: bytes
    ranges: list[tuple[int, bytes]]
    was_stopped: bool
    """Whether a signal had stopped the thread before we came."""
    seconds: float
    """From when the stop was noticed until the thread was let go."""


class Reader:
    """Reads the memory of other processes, through a buffer that it keeps."""

    def __init__(self, size: int = 0) -> None:
        self.buffer = bytearray(size)

    def read(self, pid: int, address: int, size: int) -> bytes:
        """Return the bytes up to the first that is unreadable."""
        if size > len(self.buffer):
            self.buffer = bytearray(size)
        return self.taken(0, self.fill(pid, address & _WORD, max(size, 0), 0))

    def fill(
        self,
        pid: cython.int,
        address: uint64_t,
        size: cython.Py_ssize_t,
        at: cython.Py_ssize_t,
    ) -> cython.Py_ssize_t:
        """Copy memory to a place in the buffer, and return how much there was."""
        here, there = cython.declare(iovec), cython.declare(iovec)
        here.iov_base = cython.cast(cython.p_char, self.buffer) + at
        there.iov_base = cython.cast(cython.p_void, address)
        here.iov_len = there.iov_len = min(size, len(self.buffer) - at)
        count: cython.Py_ssize_t = process_vm_readv(
            pid, cython.address(here), 1, cython.address(there), 1, 0
        )
        return max(count, 0)

    def taken(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> bytes:
        data: bytes = cython.cast(cython.p_char, self.buffer)[at : at + size]
        return data


def copy_threads(requests: Iterable[Request]) -> dict[int, Copy | int]:
    """Return, by thread id, its copy or an errno: ``ETIMEDOUT`` if it did not stop.

    If a target is our own child, no other thread may be waiting for it meanwhile.
    """
    tracer, errors = Tracer(), []

    def trace() -> None:
        try:
            tracer.trace(list(requests))
        except BaseException as error:  # noqa: BLE001 (the calling thread raises it)
            errors.append(error)

    thread = threading.Thread(target=trace, daemon=True)
    # Ctrl-Z must not freeze us while we hold a thread.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    try:
        thread.start()
        thread.join()
        while tracer.abandoned and os.path.exists(
            f"/proc/self/task/{thread.native_id}"
        ):
            time.sleep(1e-4)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if errors:
        raise errors[0]
    return {
        tid: outcome if isinstance(outcome, int) else Copy(*outcome)
        for tid, outcome in tracer.outcomes.items()
    }


def _size(request: Request) -> int:
    sizes = [request.stack_bytes, *[size for _, size in request.ranges]]
    if min(sizes) < 0:
        raise ValueError("a copy cannot have a negative size")
    return sum(sizes)


class Tracer:
    """Its ``outcomes`` are errnos and the fields of copies."""

    def __init__(self) -> None:
        self.outcomes: dict[int, Any] = {}
        self.abandoned: set[int] = set()
        self.seized: dict[int, Request] = {}
        self.registers: Any

    def trace(self, requests: list[Request]) -> None:
        # Its pages are touched now, so that no thread is held while they fault in.
        self.reader = Reader(max(map(_size, requests), default=0))
        # A thread must get a core before it can stop, so do not wait for each in turn.
        for request in requests:
            is_large = _size(request) > _LARGE_COPY
            if is_large:
                self._await_stops()  # Nobody shall stand in line behind this one.
            if ptrace(_PTRACE_SEIZE, request.tid, 0, 0):
                self.outcomes[request.tid] = last_error
                continue
            ptrace(_PTRACE_INTERRUPT, request.tid, 0, 0)
            self.seized[request.tid] = request
            self.outcomes[request.tid] = errno.ETIMEDOUT
            self._serve_stopped()
            if is_large:
                self._await_stops()
        self._await_stops()

    def _await_stops(self) -> cython.void:
        began = checked = time.monotonic()
        # When each thread was last seen able to stop.
        awaited = dict.fromkeys(self.seized.keys() - self.abandoned, began)
        while not awaited.keys().isdisjoint(self.seized):
            usleep(20)
            self._serve_stopped()
            if time.monotonic() < checked + _CHECK_INTERVAL:
                continue
            checked = time.monotonic()
            for tid in awaited.keys() & self.seized.keys():
                thread = procfs.Process(tid)
                if thread.has_exited and tid in self.seized:
                    self.outcomes[tid] = errno.ESRCH
                elif thread.state != "D":
                    awaited[tid] = checked
                asleep = checked > awaited[tid] + _SLEEP_PATIENCE
                if thread.has_exited or asleep or checked > began + _QUEUE_PATIENCE:
                    del awaited[tid]
                self._serve_stopped()
        self.abandoned = set(self.seized)

    def _serve_stopped(self) -> cython.void:
        stop = cython.declare(siginfo_t)
        while self.seized:
            stop.si_pid = 0
            if waitid(P_ALL, 0, cython.address(stop), _PEEK) or not stop.si_pid:
                return
            self._serve(self.seized.pop(stop.si_pid), stop.si_status)

    def _serve(self, request: Request, status: cython.int) -> cython.void:
        began = time.perf_counter()
        tid: cython.int = request.tid
        words = cython.cast(cython.p_char, self.registers)
        if ptrace(_PTRACE_GETREGS, tid, 0, cython.cast(cython.size_t, words)):
            self.outcomes[tid] = errno.ESRCH  # killed while it was stopped
            return
        start: uint64_t = self.registers[abi.PTRACE_LAYOUT[abi.STACK_POINTER]]
        start -= cython.cast(uint64_t, abi.RED_ZONE)
        size = request.stack_bytes
        # The stacks that the C library makes end at their thread's control block.
        size = min(size, self.registers[abi.THREAD_POINTER_WORD] - start or size)
        at = stack_size = self.reader.fill(tid, start, size, 0)
        if not stack_size:  # The red zone of a full stack is in its guard page.
            start += cython.cast(uint64_t, abi.RED_ZONE)
            at = stack_size = self.reader.fill(tid, start, size, 0)
        places = []
        for first, size in request.ranges:
            places.append((first, at, self.reader.fill(tid, first, size, at)))
            at += size
        event, number = status >> 8, status & 0xFF
        was_stopped = event != 0 and number != signal.SIGTRAP
        if not was_stopped:
            self._hide_interruption(tid)
        ptrace(_PTRACE_DETACH, tid, 0, 0 if event else number)
        seconds = time.perf_counter() - began
        if at > _LARGE_COPY:
            sched_yield()  # It may have been woken on our core, and has waited enough.
        self.outcomes[tid] = (
            words[: 8 * abi.PTRACE_WORDS],
            start,
            self.reader.taken(0, stack_size),
            [(first, self.reader.taken(at, size)) for first, at, size in places],
            was_stopped,
            seconds,
        )

    def _hide_interruption(self, tid: cython.int) -> cython.void:
        """Have the kernel restart a call that we broke, unless a handler is to run."""
        call = self.registers[abi.SYSCALL_NUMBER_WORD]
        result = self.registers[abi.SYSCALL_RESULT_WORD]
        if result == -errno.EINTR & _WORD and call in abi.UNRESTARTED_SYSCALLS:
            place = 8 * abi.SYSCALL_RESULT_WORD
            ptrace(_PTRACE_POKEUSER, tid, place, -_ERESTARTNOHAND & _WORD)
