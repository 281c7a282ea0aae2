"""Keep one damaged unit header from hiding the DWARF units after it.

libdw finds each unit from the length of the one before. So a damaged header is
overwritten, in our private mapping only, by one that leads to the next sound unit and
has a version that libdw skips.
"""

import ctypes
import re
import struct
from ctypes import c_size_t, c_void_p

from rankscope.binary import libdw
from rankscope.binary.elf import ElfFile

# What follows the length in a header of DWARF 5, or of versions 2 to 4.
_HEADER = re.compile(rb"(?s)\x05\x00[\x01-\x06]\x08(....)|[\x02-\x04]\x00(....)\x08")
_SKIPPED = struct.Struct("<IH")
_NO_VERSION = 0xFFFF


class _Data(ctypes.Structure):
    """The start of libelf's ``Elf_Data``."""

    _fields_ = (("bytes", c_void_p), ("type", ctypes.c_int * 2), ("size", c_size_t))


def mend_unit_chain(debug_file: ElfFile) -> None:
    """Bridge the damaged headers of a file whose DWARF libdw has just opened."""
    units = _inflated(debug_file, "debug_info")
    limit = len(_inflated(debug_file, "debug_abbrev"))
    offset = 0
    while offset + _SKIPPED.size <= len(units):
        end = _unit_end(units, offset, limit)
        if end is None:
            end = _next_sound_unit(units, offset + _SKIPPED.size, limit)
            length = min(end - offset - 4, 0xFFFFFFEF)
            _SKIPPED.pack_into(units, offset, length, _NO_VERSION)
        offset = end


def _unit_end(units: memoryview, offset: int, abbreviations: int) -> int | None:
    """Return where a unit ends, if its header is sound."""
    length = int.from_bytes(units[offset : offset + 4], "little")
    if length == 0xFFFFFFFF:  # 64-bit DWARF
        length = 8 + int.from_bytes(units[offset + 4 : offset + 12], "little")
    else:
        header = _HEADER.match(units, offset + 4)
        table = header and int.from_bytes(header[1] or header[2], "little")
        if table is None or table >= abbreviations:
            return None
    return offset + 4 + length if 8 < length <= len(units) - offset - 4 else None


def _next_sound_unit(units: memoryview, start: int, abbreviations: int) -> int:
    """Return the first header that leads to another, or else the section's end."""
    for header in _HEADER.finditer(units, start + 4):
        end = _unit_end(units, header.start() - 4, abbreviations)
        if end and (end == len(units) or _unit_end(units, end, abbreviations)):
            return header.start() - 4
    return len(units)


def _inflated(elf: ElfFile, name: str) -> memoryview:
    """Return a section as libdw sees it."""
    section = elf.section(f".{name}") or elf.section(f".z{name}")
    find = libdw.declare("elf_getscn", c_void_p, c_void_p, c_size_t)
    read = libdw.declare("elf_getdata", ctypes.POINTER(_Data), c_void_p, c_void_p)
    data = section and read(find(elf.elf_handle, elf.sections.index(section)), None)
    if not data or not data.contents.bytes:
        return memoryview(b"")
    array = ctypes.c_char * data.contents.size
    return memoryview(array.from_address(data.contents.bytes)).cast("B")
