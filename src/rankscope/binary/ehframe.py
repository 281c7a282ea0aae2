# cython: wraparound=False
"""What exception tables say about code: where functions lie, and their landing pads.

They survive stripping. The formats are in the Linux Standard Base ("Exception
Frames") and the Itanium C++ ABI. A damaged table yields what precedes the damage.
"""

from typing import Any, NamedTuple

import cython
from cython.cimports.libc.stdint import int16_t, int32_t, uint64_t

from rankscope.binary.elf import PT_GNU_EH_FRAME, ElfFile

_OMITTED = cython.declare(cython.int, 0xFF)
_WHOLE_TABLE = 1 << 31


class FrameEntry(NamedTuple):
    start: int
    end: int
    handlers: int
    """The address of its table of landing pads, or 0."""
    mid_frame: bool
    """Whether it starts with a frame already built, as only part of a function can."""


@cython.final
@cython.cclass
class _Cursor:
    """Reads the encoded values of a table, and raises ``EOFError`` past its end."""

    data: bytes
    address: uint64_t
    at: uint64_t

    def __init__(self, data: bytes, address: uint64_t) -> None:
        self.data = data
        self.address = address
        self.at = 0

    @cython.cfunc
    def fixed(self, size: cython.int) -> uint64_t:
        length: uint64_t = len(self.data)
        if self.at > length or self.at + size > length:
            raise EOFError
        data: cython.p_uchar = self.data
        value: uint64_t = 0
        for index in range(size):
            value |= cython.cast(uint64_t, data[self.at + index]) << (8 * index)
        self.at += size
        return value

    @cython.cfunc
    def leb128(self) -> uint64_t:
        value: uint64_t = 0
        shift: cython.int
        for shift in range(0, 64, 7):
            byte: uint64_t = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    @cython.cfunc
    def pointer(self, encoding: cython.int) -> uint64_t:
        origin: uint64_t = self.address + self.at if encoding & 0x70 == 0x10 else 0
        form: cython.int = encoding & 7
        value: uint64_t
        if form == 1:
            value = self.leb128()
        else:
            value = self.fixed(2 if form == 2 else 4 if form == 3 else 8)
        if encoding & 15 == 0x0A:
            value = cython.cast(int16_t, value)
        elif encoding & 15 == 0x0B:
            value = cython.cast(int32_t, value)
        return origin + value if value else 0


@cython.cfunc
def _open_table(elf: ElfFile) -> _Cursor:
    if section := elf.section(".eh_frame"):
        return _Cursor(elf.contents(section), section.address)
    for segment in elf.segments:
        if segment.type == PT_GNU_EH_FRAME:
            header = _Cursor(elf.read(segment.address, 12), segment.address)
            address = header.pointer(header.fixed(4) >> 8 & 0xFF)
            return _Cursor(elf.read(address, _WHOLE_TABLE), address)
    raise EOFError


@cython.cfunc
def _read_common_entry(table: _Cursor) -> object:
    """Return how a CIE's entries encode addresses and handlers, and if augmented."""
    version = table.fixed(1)
    augmentation = ""
    while letter := table.fixed(1):
        augmentation += chr(letter)
    table.leb128()  # code alignment
    table.leb128()  # data alignment
    _return_register = table.fixed(1) if version == 1 else table.leb128()
    addresses, handlers = 0, _OMITTED
    for feature in augmentation:
        if feature == "z":
            table.leb128()
        elif feature == "R":
            addresses = table.fixed(1)
        elif feature == "L":
            handlers = table.fixed(1)
        elif feature == "P":
            table.pointer(table.fixed(1))
    return addresses, handlers, augmentation.startswith("z")


def frame_entries(elf: ElfFile) -> list[FrameEntry]:
    """Return the entries of ``.eh_frame``, in the order that the compiler wrote."""
    entries: list[FrameEntry] = []
    common: dict[int, Any] = {}
    addresses: cython.int
    encoding: cython.int
    try:
        table: _Cursor = _open_table(elf)
        while length := table.fixed(4):
            here: uint64_t = table.at
            back: uint64_t = table.fixed(4)
            if back == 0:
                common[here - 4] = _read_common_entry(table)
            elif here - back in common:
                addresses, encoding, augmented = common[here - back]
                start: uint64_t = table.pointer(addresses)
                end: uint64_t = start + table.pointer(addresses & 15)
                extra: uint64_t = table.leb128() if augmented else 0
                rules: uint64_t = table.at + extra
                handlers = table.pointer(encoding) if encoding != _OMITTED else 0
                table.at = rules
                # DW_CFA_def_cfa, DW_CFA_def_cfa_register or DW_CFA_def_cfa_offset
                mid_frame = rules < here + length and 0x0C <= table.fixed(1) <= 0x0E
                fields = start, end, handlers, bool(mid_frame)
                entries.append(tuple.__new__(FrameEntry, fields))
            table.at = here + length
    except EOFError:
        pass
    return entries


def landing_pads(elf: ElfFile, entry: FrameEntry) -> list[tuple[int, int, int]]:
    """Return each range of calls that can throw to a landing pad, with that pad."""
    pads = []
    table = _Cursor(elf.read(entry.handlers, 32), entry.handlers)
    start: uint64_t = entry.start
    try:
        encoding: cython.int = table.fixed(1)
        base: uint64_t = start if encoding == _OMITTED else table.pointer(encoding)
        if cython.cast(cython.int, table.fixed(1)) != _OMITTED:
            table.leb128()  # where the types are
        encoding = table.fixed(1)
        size = table.leb128()
        table = _Cursor(elf.read(entry.handlers + table.at, size), 0)
        while table.at < size:
            first: uint64_t = start + table.pointer(encoding)
            end: uint64_t = first + table.pointer(encoding)
            pad: uint64_t = table.pointer(encoding)
            table.leb128()  # the action
            if pad:
                pads.append((first, end, base + pad))
    except EOFError:
        pass
    return pads
