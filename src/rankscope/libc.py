"""The C library, for the system calls that ``os`` lacks.

conda's Python is built against an old glibc, and so also lacks the two below.
"""

import ctypes
import os
from typing import BinaryIO

libc = ctypes.CDLL(None, use_errno=True)

_MFD_CLOEXEC = 1
_PIDFD_OPEN = 434  # on every processor


def checked(result: int) -> int:
    """Return the result of a call, or raise its error."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def memory_file(name: str) -> BinaryIO:
    """Return an empty file that is in no folder."""
    return open(checked(libc.memfd_create(name.encode(), _MFD_CLOEXEC)), "w+b")


def open_pidfd(pid: int) -> int:
    """Return a descriptor that becomes readable when a process ends."""
    return checked(libc.syscall(_PIDFD_OPEN, pid, 0))
