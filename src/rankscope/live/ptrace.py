"""Stop threads for a few microseconds each, and copy their registers and stacks.

The job must come to no harm, even if rankscope is killed at the worst moment:

- ``PTRACE_SEIZE`` and ``PTRACE_INTERRUPT`` send no signal, so the kernel resumes a
  thread whose tracer dies, and leaves it stopped only if it was stopped before.
- A stop is only peeked at (``WNOWAIT``). Reaping one that holds a signal would make
  the tracer its only keeper.
- A thread that never stops cannot be detached from, except by the tracer's exit. So
  the tracer is a thread made for the purpose.
"""

import ctypes
import errno
import os
import signal
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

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

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long] * 4
_libc.process_vm_readv.argtypes = [ctypes.c_long] * 6
_libc.process_vm_readv.restype = ctypes.c_long


class Request(NamedTuple):
    """What to copy: ``stack_bytes`` from the stack pointer up, and ``ranges``."""

    tid: int
    stack_bytes: int
    ranges: tuple[tuple[int, int], ...] = ()

    @property
    def size(self) -> int:
        return self.stack_bytes + sum(size for _, size in self.ranges)


class Copy(NamedTuple):
    registers: bytes
    stack_start: int
    stack: bytes
    ranges: list[tuple[int, bytes]]
    seconds: float
    """From when the stop was noticed until the thread was let go."""


class Reader:
    """Reads the memory of other processes, through a buffer that it keeps."""

    def __init__(self, size: int = 4096) -> None:
        self._buffer = ctypes.create_string_buffer(size)
        self._vectors = (ctypes.c_ulong * 4)()

    def read(self, pid: int, address: int, size: int) -> bytes:
        """Return the bytes up to the first that is unreadable."""
        if size > len(self._buffer):
            self._buffer = ctypes.create_string_buffer(size)
        return self.taken(0, self.fill(pid, address, size, 0))

    def fill(self, pid: int, address: int, size: int, at: int) -> int:
        """Copy memory to a place in the buffer, and return how much there was."""
        size = min(size, len(self._buffer) - at)
        here = ctypes.addressof(self._buffer) + at
        self._vectors[:] = [here, size, address & _WORD, size]
        vectors = ctypes.addressof(self._vectors)
        return max(int(_libc.process_vm_readv(pid, vectors, 1, vectors + 16, 1, 0)), 0)

    def taken(self, at: int, size: int) -> bytes:
        return ctypes.string_at(ctypes.addressof(self._buffer) + at, size)


def copy_threads(requests: Iterable[Request]) -> dict[int, Copy | int]:
    """Return, by thread id, its copy or an errno: ``ETIMEDOUT`` if it did not stop.

    If a target is our own child, no other thread may be waiting for it meanwhile.
    """
    tracer = _Tracer(list(requests))
    # Ctrl-Z must not freeze us while we hold a thread.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    try:
        tracer.start()
        tracer.join()
        while tracer.abandoned and os.path.exists(
            f"/proc/self/task/{tracer.native_id}"
        ):
            time.sleep(1e-4)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if tracer.error:
        raise tracer.error
    return tracer.results


class _Tracer(threading.Thread):
    def __init__(self, requests: list[Request]) -> None:
        super().__init__(daemon=True)
        self.results: dict[int, Copy | int] = {}
        self.abandoned: set[int] = set()
        self.error: BaseException | None = None
        self._requests = requests
        self._seized: dict[int, Request] = {}
        # Its pages are touched now, so that no thread is held while they fault in.
        self._reader = Reader(max((each.size for each in requests), default=0))
        self._registers = (ctypes.c_ulong * abi.PTRACE_WORDS)()

    def run(self) -> None:
        try:
            self._trace()
        except BaseException as error:  # noqa: BLE001 (the calling thread raises it)
            self.error = error

    def _trace(self) -> None:
        # A thread must get a core before it can stop, so do not wait for each in turn.
        for request in self._requests:
            if request.size > _LARGE_COPY:
                self._await_stops()  # Nobody shall stand in line behind this one.
            if _libc.ptrace(_PTRACE_SEIZE, request.tid, 0, 0):
                self.results[request.tid] = ctypes.get_errno()
                continue
            _libc.ptrace(_PTRACE_INTERRUPT, request.tid, 0, 0)
            self._seized[request.tid] = request
            self.results[request.tid] = errno.ETIMEDOUT
            self._serve_stopped()
            if request.size > _LARGE_COPY:
                self._await_stops()
        self._await_stops()

    def _await_stops(self) -> None:
        began = checked = time.monotonic()
        awaited = self._seized.keys() - self.abandoned
        while not awaited.isdisjoint(self._seized):
            time.sleep(5e-5)
            self._serve_stopped()
            if time.monotonic() > checked + 0.02:
                checked = time.monotonic()
                awaited = {x for x in awaited if self._may_stop(x, checked - began)}
        self.abandoned = set(self._seized)

    def _may_stop(self, tid: int, waited: float) -> bool:
        self._serve_stopped()
        thread = procfs.Process(tid)
        if thread.has_exited and tid in self._seized:
            self.results[tid] = errno.ESRCH
            return False
        return waited < (_SLEEP_PATIENCE if thread.state == "D" else _QUEUE_PATIENCE)

    def _serve_stopped(self) -> None:
        while self._seized:
            try:
                stop = os.waitid(os.P_ALL, 0, _PEEK)
            except ChildProcessError:
                return
            if stop is None:
                return
            self._serve(self._seized.pop(stop.si_pid), stop.si_status)

    def _serve(self, request: Request, status: int) -> None:
        began = time.perf_counter()
        tid, registers, reader = request.tid, self._registers, self._reader
        if _libc.ptrace(_PTRACE_GETREGS, tid, 0, ctypes.addressof(registers)):
            self.results[tid] = errno.ESRCH  # killed while it was stopped
            return
        start = registers[abi.PTRACE_LAYOUT[abi.STACK_POINTER]] - abi.RED_ZONE
        size = request.stack_bytes
        # The stacks that the C library makes end at their thread's control block.
        if 0 < registers[abi.THREAD_POINTER_WORD] - start < size:
            size = registers[abi.THREAD_POINTER_WORD] - start
        at = stack_size = reader.fill(tid, start, size, 0)
        if not stack_size:  # The red zone of a full stack is in its guard page.
            start += abi.RED_ZONE
            at = stack_size = reader.fill(tid, start, size, 0)
        places = []
        for first, size in request.ranges:
            places.append((first, at, reader.fill(tid, first, size, at)))
            at += size
        event, number = divmod(status, 256)
        if not event or number == signal.SIGTRAP:
            self._hide_interruption(tid)
        _libc.ptrace(_PTRACE_DETACH, tid, 0, 0 if event else number)
        seconds = time.perf_counter() - began
        stack = reader.taken(0, stack_size)
        ranges = [(first, reader.taken(at, size)) for first, at, size in places]
        self.results[tid] = Copy(
            bytes(registers), start & _WORD, stack, ranges, seconds
        )

    def _hide_interruption(self, tid: int) -> None:
        """Have the kernel restart a call that we broke, unless a handler is to run."""
        call = self._registers[abi.SYSCALL_NUMBER_WORD]
        result = self._registers[abi.SYSCALL_RESULT_WORD]
        if result == -errno.EINTR & _WORD and call in abi.UNRESTARTED_SYSCALLS:
            place = 8 * abi.SYSCALL_RESULT_WORD
            _libc.ptrace(_PTRACE_POKEUSER, tid, place, -_ERESTARTNOHAND)
