"""Learn whether a thread comes to an address, without stopping or changing it.

Snapshots cannot tell one long call from many short ones that look alike. A hardware
breakpoint on the return address can. This one is a counter of perf_event_open(2): it
sends no signal, and it goes with our descriptor, however we end.
"""

import ctypes
import fcntl
import os
import struct

from rankscope.libc import libc

_PERF_EVENT_OPEN = 298  # on x86-64
_TYPE_BREAKPOINT, _ON_EXECUTION, _CLOSE_ON_EXEC = 5, 4, 8
_DISABLED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 0, 1 << 5, 1 << 6
_IOC_REFRESH = 0x2402
# perf_event_attr: type, size, sample_period, flags, bp_type, bp_addr, bp_len
_ATTRIBUTES = struct.Struct("=II8xQ16xQ4xIQQ")

_syscall = libc.syscall


class Tripwire:
    """Where the kernel refuses one, it is not ``is_set``, and never trips."""

    def __init__(self, tid: int, address: int) -> None:
        flags = _DISABLED | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
        attributes = _ATTRIBUTES.pack(
            _TYPE_BREAKPOINT, _ATTRIBUTES.size, 1, flags, _ON_EXECUTION, address, 8
        )
        numbers = map(ctypes.c_long, (tid, -1, -1, _CLOSE_ON_EXEC))
        self._descriptor = _syscall(
            ctypes.c_long(_PERF_EVENT_OPEN), attributes, *numbers
        )
        self.is_set: bool = self._descriptor >= 0
        if self.is_set:  # It turns itself off at the first hit, so a loop runs freely.
            fcntl.ioctl(self._descriptor, _IOC_REFRESH, 1)

    @property
    def has_tripped(self) -> bool:
        return self.is_set and any(os.read(self._descriptor, 8))

    def close(self) -> None:
        if self.is_set:
            os.close(self._descriptor)
            self.is_set = False
