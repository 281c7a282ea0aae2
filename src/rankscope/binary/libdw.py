"""elfutils' libdw and libelf, loaded at run time.

Clusters have the library but often not its headers, so nothing is linked at build
time. Each module declares the functions that it needs: Python callers with
``declare``, compiled ones with ``address_of``. Handles are plain integers.
"""

import ctypes
from functools import cache
from typing import Any

from rankscope.errors import UnavailableError

LIBRARY = "libdw.so.1"
_REMEDY = (
    "Install elfutils 0.171 or later (libdw1 on Debian, elfutils-libs on Red Hat).\n"
    "Without root, install it with conda or Spack and add it to LD_LIBRARY_PATH."
)
_EV_CURRENT = 1


@cache
def library() -> ctypes.CDLL:
    """Return libdw, through which the functions of libelf are found too."""
    try:
        loaded = ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise UnavailableError(f"cannot load libdw: {error}", _REMEDY) from None
    loaded.elf_version(_EV_CURRENT)
    return loaded


@cache
def declare(name: str, result: Any, *arguments: Any) -> Any:
    """Return a function of libdw or libelf, given the ctypes of its signature."""
    try:
        function = library()[name]
    except AttributeError:
        raise UnavailableError(f"this libdw lacks {name}", _REMEDY) from None
    function.restype = result
    function.argtypes = arguments
    return function


def address_of(name: str) -> int:
    """Return where a function is, for compiled code to call through a pointer."""
    return ctypes.cast(declare(name, None), ctypes.c_void_p).value or 0


def last_error() -> str:
    """Return libdw's words for its latest failure."""
    message: bytes = declare("dwarf_errmsg", ctypes.c_char_p, ctypes.c_int)(-1)
    return message.decode(errors="replace")
