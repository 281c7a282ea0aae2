"""DWARF's entries one at a time, for the few that variables and call sites need.

This goes through ctypes, at a few microseconds a step. ``dwarf.py`` reads whole units.
"""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from rankscope.binary import expressions, libdw
from rankscope.binary.elf import ElfFile
from rankscope.binary.expressions import Operation

TAG_ARRAY, TAG_CLASS, TAG_ENUMERATION, TAG_PARAMETER = 0x01, 0x02, 0x04, 0x05
TAG_BLOCK, TAG_MEMBER, TAG_POINTER, TAG_REFERENCE = 0x0B, 0x0D, 0x0F, 0x10
TAG_STRING, TAG_STRUCTURE, TAG_SUBROUTINE, TAG_TYPEDEF = 0x12, 0x13, 0x15, 0x16
TAG_UNION, TAG_INHERITANCE, TAG_INLINED, TAG_MODULE = 0x17, 0x1C, 0x1D, 0x1E
TAG_SUBRANGE, TAG_BASE, TAG_CONST = 0x21, 0x24, 0x26
TAG_SUBPROGRAM, TAG_VARIABLE, TAG_VOLATILE, TAG_RESTRICT = 0x2E, 0x34, 0x35, 0x37
TAG_NAMESPACE, TAG_RVALUE_REFERENCE, TAG_ATOMIC = 0x39, 0x42, 0x47
TAGS_CALL_SITE = 0x48, 0x4109

AT_LOCATION, AT_NAME, AT_BYTE_SIZE, AT_BIT_OFFSET = 0x02, 0x03, 0x0B, 0x0C
AT_BIT_SIZE, AT_LOW_PC, AT_STRING_LENGTH, AT_CONST_VALUE = 0x0D, 0x11, 0x19, 0x1C
AT_LOWER_BOUND, AT_UPPER_BOUND, AT_ABSTRACT_ORIGIN = 0x22, 0x2F, 0x31
AT_ARTIFICIAL, AT_COUNT, AT_MEMBER_LOCATION, AT_DECLARATION = 0x34, 0x37, 0x38, 0x3C
AT_ENCODING, AT_FRAME_BASE, AT_TYPE, AT_ALLOCATED = 0x3E, 0x40, 0x49, 0x4E
AT_ASSOCIATED, AT_DATA_LOCATION, AT_BYTE_STRIDE = 0x4F, 0x50, 0x51
AT_DATA_BIT_OFFSET, AT_CALL_RETURN_PC, AT_CALL_ORIGIN = 0x6B, 0x7D, 0x7F
ATS_CALL_VALUE = (0x7E, 0x2111)

_UT_SKELETON = 4
_OPS_INDEXED_ADDRESS = (0xA1, 0xFB)

_Attribute = c_uint64 * 3  # Dwarf_Attribute
_Block = c_uint64 * 2  # Dwarf_Block: a length and a pointer
_Op = c_uint64 * 4  # Dwarf_Op, whose first field is one byte


def _call(name: str, result: Any, *arguments: Any) -> Any:
    return libdw.declare(name, result, *[c_void_p] * len(arguments))(*arguments)


def _block_bytes(block: Any) -> bytes:
    return ctypes.string_at(block[1], block[0])


class Entry:
    """A ``Dwarf_Die``. Attributes include those of its origin and its declaration."""

    __slots__ = ("_die",)

    def __init__(self) -> None:
        self._die = (c_uint64 * 4)()

    @classmethod
    def unit_at(cls, elf: ElfFile, offset: int) -> Entry | None:
        """Return the root of the unit at ``offset``, or that of its ``.dwo`` file."""
        root, split, header, following = cls(), cls(), c_size_t(), c_uint64()
        dwarf = elf.dwarf_handle
        sizes = byref(following), byref(header), None, None, None
        if _call("dwarf_nextcu", c_int, dwarf, offset, *sizes):
            return None
        if not _call("dwarf_offdie", c_void_p, dwarf, offset + header.value, root._die):
            return None
        kind = ctypes.c_uint8()
        wanted = None, byref(kind), None, split._die, None, None, None
        _call("dwarf_cu_info", c_int, root._die[1], *wanted)
        return split if kind.value == _UT_SKELETON and split._die[0] else root

    @property
    def identity(self) -> int:
        return int(self._die[0])

    @property
    def tag(self) -> int:
        return int(_call("dwarf_tag", c_int, self._die))

    @property
    def name(self) -> str:
        text = _call("dwarf_formstring", c_char_p, self._attribute(AT_NAME))
        return text.decode(errors="replace") if text else ""

    def children(self) -> Iterator[Entry]:
        entry, step = self, "dwarf_child"
        while not _call(step, c_int, entry._die, (following := Entry())._die):
            yield following
            entry, step = following, "dwarf_siblingof"

    def holds(self, address: int) -> bool:
        return bool(_call("dwarf_haspc", c_int, self._die, address) > 0)

    def has(self, attribute: int) -> bool:
        """Whether this very entry has an attribute."""
        return bool(_call("dwarf_hasattr", c_int, self._die, attribute))

    def _attribute(self, name: int) -> Any:
        found = _Attribute()
        there = _call("dwarf_attr_integrate", c_void_p, self._die, name, found)
        return found if there else None

    def _scalar(self, form: str, attribute: int) -> int | None:
        value = c_uint64()
        failed = _call(form, c_int, self._attribute(attribute), byref(value))
        return None if failed else value.value

    def number(self, attribute: int) -> int | None:
        """Return a constant. A negative one comes as its 64-bit two's complement."""
        return self._scalar("dwarf_formudata", attribute)

    def address(self, attribute: int) -> int | None:
        return self._scalar("dwarf_formaddr", attribute)

    def flag(self, attribute: int) -> bool:
        return bool(self._scalar("dwarf_formflag", attribute))

    def block(self, attribute: int) -> bytes | None:
        block = _Block()
        failed = _call("dwarf_formblock", c_int, self._attribute(attribute), block)
        return None if failed else _block_bytes(block)

    def reference(self, attribute: int) -> Entry | None:
        found, source = Entry(), self._attribute(attribute)
        return (
            found if _call("dwarf_formref_die", c_void_p, source, found._die) else None
        )

    def expression(self, attribute: int, address: int) -> list[Operation] | None:
        """Return the expression that holds at a link-time address, if any does."""
        source = self._attribute(attribute)
        ops, count = POINTER(_Op)(), c_size_t()
        wanted = byref(ops), byref(count), 1
        if _call("dwarf_getlocation_addr", c_int, source, address, *wanted) <= 0:
            return None
        return [_operation(source, ops[index]) for index in range(count.value)]


def _operation(source: Any, op: Any) -> Operation:
    """Copy an operation, with any operand that libdw keeps elsewhere as its number."""
    code, number = op[0] & 0xFF, op[1]
    inner = _Attribute()
    if code == expressions.OP_IMPLICIT_VALUE:
        block = _Block()
        if _call("dwarf_getlocation_implicit_value", c_int, source, op, block):
            return Operation(0)
        number = int.from_bytes(_block_bytes(block), "little")
    elif code in _OPS_INDEXED_ADDRESS:
        address = c_uint64()
        if _call("dwarf_getlocation_attr", c_int, source, op, inner) or _call(
            "dwarf_formaddr", c_int, inner, byref(address)
        ):
            return Operation(0)
        code, number = expressions.OP_ADDR, address.value
    elif code in expressions.OPS_ENTRY_VALUE:
        ops, count = POINTER(_Op)(), c_size_t()
        if _call("dwarf_getlocation_attr", c_int, source, op, inner) or _call(
            "dwarf_getlocation", c_int, inner, byref(ops), byref(count)
        ):
            return Operation(0)
        only = _operation(inner, ops[0]) if count.value == 1 else Operation(0)
        if (number := expressions.named_register(only)) is None:
            return Operation(0)
    return Operation(code, number, op[2], op[3])
