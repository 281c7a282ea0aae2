# cython: wraparound=False
"""How compiled code calls libdw: through the pointers in ``dw``, once bound."""

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.libdw_abi import Attribute, Die
from cython.cimports.rankscope.binary.libdw_calls import dw

from rankscope.binary import libdw
from rankscope.binary.tables import RangeMap


class DamageError(Exception):
    """libdw cannot read part of a unit."""

    def warning(self, unit_offset: int) -> str:
        return (
            f"the DWARF unit at {unit_offset:#x} is damaged ({self}), so some of its "
            "code has no lines or inlined calls"
        )


def bind(slot: cython.p_void, name: str) -> cython.void:
    cython.cast(cython.p_size_t, slot)[0] = libdw.address_of(name)


def bind_functions() -> cython.void:
    bind(cython.address(dw.next_unit), "dwarf_next_unit")
    bind(cython.address(dw.offdie), "dwarf_offdie")
    bind(cython.address(dw.cu_info), "dwarf_cu_info")
    bind(cython.address(dw.child), "dwarf_child")
    bind(cython.address(dw.siblingof), "dwarf_siblingof")
    bind(cython.address(dw.haschildren), "dwarf_haschildren")
    bind(cython.address(dw.tag), "dwarf_tag")
    bind(cython.address(dw.hasattr), "dwarf_hasattr")
    bind(cython.address(dw.attr), "dwarf_attr")
    bind(cython.address(dw.attr_integrate), "dwarf_attr_integrate")
    bind(cython.address(dw.formudata), "dwarf_formudata")
    bind(cython.address(dw.formstring), "dwarf_formstring")
    bind(cython.address(dw.formref_die), "dwarf_formref_die")
    bind(cython.address(dw.ranges), "dwarf_ranges")
    bind(cython.address(dw.getsrcfiles), "dwarf_getsrcfiles")
    bind(cython.address(dw.filesrc), "dwarf_filesrc")
    bind(cython.address(dw.getsrclines), "dwarf_getsrclines")
    bind(cython.address(dw.onesrcline), "dwarf_onesrcline")
    bind(cython.address(dw.lineaddr), "dwarf_lineaddr")
    bind(cython.address(dw.lineno), "dwarf_lineno")
    bind(cython.address(dw.linecol), "dwarf_linecol")
    bind(cython.address(dw.linediscriminator), "dwarf_linediscriminator")
    bind(cython.address(dw.linesrc), "dwarf_linesrc")
    bind(cython.address(dw.linebeginstatement), "dwarf_linebeginstatement")
    bind(cython.address(dw.lineendsequence), "dwarf_lineendsequence")


def text_of(die: cython.pointer[Die], name: cython.uint) -> str:
    found = cython.declare(Attribute)
    text: cython.p_char = dw.formstring(
        dw.attr_integrate(die, name, cython.address(found))
    )
    return text.decode("utf-8", "replace") if text else ""


def number_of(die: cython.pointer[Die], name: cython.uint) -> cython.int:
    found = cython.declare(Attribute)
    value: uint64_t = 0
    attribute = dw.attr_integrate(die, name, cython.address(found))
    dw.formudata(attribute, cython.address(value))
    return cython.cast(cython.int, value & 0x7FFFFFFF)


def claim_ranges(
    die: cython.pointer[Die], owners: RangeMap, owner: cython.int, previous: cython.int
) -> cython.bint:
    """Claim the addresses of an entry, and return whether it has any."""
    base: uint64_t = 0
    start: uint64_t = 0
    end: uint64_t = 0
    cursor: cython.Py_ssize_t = 0
    found: cython.bint = False
    while True:
        cursor = dw.ranges(
            die,
            cursor,
            cython.address(base),
            cython.address(start),
            cython.address(end),
        )
        if cursor < 0:
            raise DamageError(libdw.last_error())
        if cursor == 0:
            return found
        if 1 < start < end:  # Linkers move discarded code to address 0 or 1.
            owners.claim(start, end, owner, previous)
            found = True
