"""The kernel's side of sampling: events, and the rings that they write records to.

Layouts and numbers are those of perf_event_open(2).
"""

import ctypes
import errno
import mmap
import os
import resource
import struct
import time
from collections.abc import Iterator
from functools import cache

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import PAGE, Mapping
from rankscope.libc import checked, libc

LOST, COMM, EXIT, FORK, SAMPLE, MMAP2 = 2, 3, 4, 7, 9, 10

_SYS_PERF_EVENT_OPEN = 298
_CLOSE_ON_EXEC = 8
_SET_OUTPUT = 0x2405
_SOFTWARE, _CPU_CLOCK, _DUMMY = 1, 0, 9
_TID, _TIME, _USER_REGISTERS, _USER_STACK = 1 << 1, 1 << 2, 1 << 12, 1 << 13
_DISABLED, _INHERIT, _EXCLUDE_KERNEL, _ENABLE_ON_EXEC = 1, 1 << 1, 1 << 5, 1 << 12
_WATERMARK, _SAMPLE_ID_ALL, _USE_CLOCKID = 1 << 14, 1 << 18, 1 << 25
_TRACKING = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24  # mappings, execs and forks
_COMM_IS_EXEC = 1 << 13
_ABI_64 = 2
_READ_LOST = 1 << 4

_ATTRIBUTES = struct.Struct("<IIQQQQQI28xQIi")
_HEADER = struct.Struct("<IHH")
_SAMPLE = struct.Struct("<8xIIQQ")
_MAPPING = struct.Struct("<16xQQQIIQ16x")
_PAIR = struct.Struct("<II")
_WORD = struct.Struct("<Q")
_REGISTERS_END = _SAMPLE.size + 8 * abi.PERF_MASK.bit_count()
_TRAILER = 16  # the thread and the time, which end every record but a sample
_HEAD, _TAIL = 128, 129  # words of a ring's first page

# A record's time, kind, process, thread, and what else its kind has.
type Record = tuple[int, int, int, int, object]


def _open(attributes: bytes, tid: int, cpu: int) -> int:
    numbers = map(ctypes.c_long, (tid, cpu, -1, _CLOSE_ON_EXEC))
    call = ctypes.c_long(_SYS_PERF_EVENT_OPEN)
    try:
        return checked(libc.syscall(call, attributes, *numbers))
    except OSError as error:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if error.errno != errno.EMFILE or soft == hard:
            raise
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return _open(attributes, tid, cpu)


def _attributes(
    event: int,
    flags: int,
    period: int = 0,
    stack_bytes: int = 0,
    watermark: int = 0,
    readable: int = 0,
) -> bytes:
    contents = _TID | _TIME | (_USER_REGISTERS | _USER_STACK if stack_bytes else 0)
    return _ATTRIBUTES.pack(
        _SOFTWARE,
        _ATTRIBUTES.size,
        event,
        period,
        contents,
        readable,
        flags | _SAMPLE_ID_ALL | _USE_CLOCKID,
        watermark,
        abi.PERF_MASK if stack_bytes else 0,
        stack_bytes,
        time.CLOCK_MONOTONIC,
    )


def _is_allowed(attributes: bytes) -> bool:
    try:
        os.close(_open(attributes, 0, -1))
    except OSError:
        return False
    return True


def may_sample_kernel() -> bool:
    """Whether the clock may tick during system calls and page faults too."""
    return _is_allowed(_attributes(_DUMMY, _DISABLED))


@cache
def counts_losses() -> bool:
    """Whether an event can be asked how many records it has lost, as from Linux 6.0."""
    flags = _DISABLED | _EXCLUDE_KERNEL
    return _is_allowed(_attributes(_DUMMY, flags, readable=_READ_LOST))


class Ring:
    """The buffer of one processor, which all the threads that run there write to.

    ``size`` is a power of two. ``descriptor`` is readable when half of it is full.
    """

    def __init__(self, cpu: int, size: int) -> None:
        self.cpu = cpu
        self._size = size
        # An event of our own holds the ring, so that it outlives every target.
        flags = _DISABLED | _EXCLUDE_KERNEL | _WATERMARK
        self.descriptor = _open(_attributes(_DUMMY, flags, watermark=size // 2), 0, cpu)
        self._clocks: list[int] = []
        try:
            self._memory = mmap.mmap(self.descriptor, PAGE + size)
        except OSError:
            os.close(self.descriptor)
            raise
        self._control = memoryview(self._memory)[:PAGE].cast("Q")

    def add_clock(
        self, tid: int, period: int, stack_bytes: int, in_kernel: bool
    ) -> None:
        """Sample a thread, and all that it starts, every ``period`` ns that it runs.

        Thread 0 is the caller, of which only the programs that it starts are sampled.
        """
        flags = _INHERIT | _TRACKING | (0 if in_kernel else _EXCLUDE_KERNEL)
        flags |= 0 if tid else _DISABLED | _ENABLE_ON_EXEC
        readable = _READ_LOST * counts_losses()
        clock = _attributes(_CPU_CLOCK, flags, period, stack_bytes, readable=readable)
        self._clocks.append(_open(clock, tid, self.cpu))
        checked(libc.ioctl(self._clocks[-1], _SET_OUTPUT, self.descriptor))

    def losses(self) -> int:
        """Return the number of records that found no room, or 0 if it is unknown.

        A ``LOST`` record comes only with the next that fits, and so never if the
        threads have moved to another processor.
        """
        counters = (os.read(clock, 16) for clock in self._clocks)
        return sum(int.from_bytes(each[8:], "little") for each in counters)

    def take(self, before: int) -> Iterator[Record]:
        """Yield the records from before a time, and give their room back."""
        head, tail = self._control[_HEAD], self._control[_TAIL]
        while tail < head:
            at = PAGE + tail % self._size
            kind, flags, size = _HEADER.unpack_from(self._memory, at)
            data: mmap.mmap | bytes = self._memory
            if (wrapped := at + size - len(data)) > 0:
                data, at = data[at:] + data[PAGE : PAGE + wrapped], 0
            if kind == SAMPLE:
                record = _sample(data, at)
            else:
                record = _other(kind, flags, data[at : at + size])
            if record[0] >= before:
                break
            yield record
            tail += size
        self._control[_TAIL] = tail

    def close(self) -> None:
        self._control.release()
        self._memory.close()
        for event in *self._clocks, self.descriptor:
            os.close(event)


def _sample(data: mmap.mmap | bytes, at: int) -> Record:
    """Its contents are the registers and the stack, unless the thread has none."""
    pid, tid, when, registers_abi = _SAMPLE.unpack_from(data, at)
    if registers_abi != _ABI_64:
        return when, SAMPLE, pid, tid, None
    start = at + _REGISTERS_END + 8
    (room,) = _WORD.unpack_from(data, start - 8)
    used = _WORD.unpack_from(data, start + room)[0] if room else 0
    registers = data[at + _SAMPLE.size : at + _REGISTERS_END]
    return when, SAMPLE, pid, tid, (registers, data[start : start + used])


def _other(kind: int, flags: int, data: bytes) -> Record:
    (when,) = _WORD.unpack_from(data, len(data) - 8)
    pid, tid = _PAIR.unpack_from(data, 8)
    contents: object = None
    if kind == MMAP2:
        start, size, offset, major, minor, inode = _MAPPING.unpack_from(data)
        path = os.fsdecode(data[_MAPPING.size : -_TRAILER].partition(b"\0")[0])
        identity = os.makedev(major, minor), inode
        contents = Mapping(start, start + size, offset, path, identity)
    elif kind in (FORK, EXIT):
        contents, tid = tid, _PAIR.unpack_from(data, 16)[0]  # the parent comes between
    elif kind == COMM:
        contents = bool(flags & _COMM_IS_EXEC)
    elif kind == LOST:
        contents = _WORD.unpack_from(data, 16)[0]
    return when, kind, pid, tid, contents
