# cython: wraparound=False
"""A file's compilation units, each read when an address in it is first asked for."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary import libdw_abi as abi
from cython.cimports.rankscope.binary.libdw_abi import Die
from cython.cimports.rankscope.binary.libdw_calls import (
    bind_functions,
    claim_ranges,
    dw,
)

from rankscope.binary import libdw
from rankscope.binary.dwarf_unit import SourceFiles, Unit
from rankscope.binary.elf import ElfFile
from rankscope.binary.libdw_calls import DamageError
from rankscope.binary.tables import RangeMap
from rankscope.binary.unit_chain import mend_unit_chain


class DebugInfo:
    """The DWARF of a file. It is empty if the file has none.

    ``files`` lists the paths met so far, from index 1. ``warnings`` names the units
    met so far that could be read only in part.
    """

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self.sources = SourceFiles()
        self.files = self.sources.paths
        self.warnings: list[str] = []
        self.units: list[Unit] = []
        self.unit_map = RangeMap()
        handle: cython.size_t = elf.dwarf_handle or 0
        if handle and elf.debug_file:
            bind_functions()
            mend_unit_chain(elf.debug_file)
            self._list_units(cython.cast(cython.p_void, handle))
            if elf.lacks_shared_dwarf:
                self.warnings.append(
                    "the file that dwz moved part of the DWARF to is missing, so "
                    "inlined calls may have no names"
                )
        elif elf.debug_file:
            self.warnings.append(f"the DWARF is unreadable: {libdw.last_error()}")
        self.unit_map.settle()

    def _list_units(self, handle: cython.p_void) -> cython.void:
        offset: uint64_t = 0
        following: uint64_t = 0
        header: cython.size_t = 0
        root = cython.declare(Die)
        none: cython.p_void = cython.NULL
        while True:
            status: cython.int = dw.next_unit(
                handle,
                offset,
                cython.address(following),
                cython.address(header),
                none,
                none,
                none,
                none,
                none,
                none,
            )
            if status > 0:
                return
            if status < 0 or following <= offset:
                hidden = DamageError("its header hides the units after it")
                self.warnings.append(hidden.warning(offset))
                return
            try:
                if not dw.offdie(handle, offset + header, cython.address(root)):
                    raise DamageError("its header is invalid")
                self._add_unit(
                    cython.address(root), offset, following - offset - header
                )
            except DamageError as damage:
                self.warnings.append(damage.warning(offset))
            offset = following

    def _add_unit(
        self, die: cython.pointer[Die], offset: uint64_t, size: uint64_t
    ) -> cython.void:
        tag: cython.int = dw.tag(die)
        if tag in (abi.DW_TAG_compile_unit, abi.DW_TAG_skeleton_unit):
            unit = Unit(offset, self.sources, self.warnings)
            unit.die = die[0]
            unit.end = cython.cast(cython.p_char, die.position) + size
            self.units.append(unit)
            claim_ranges(die, self.unit_map, len(self.units) - 1, -1)
        elif tag not in (abi.DW_TAG_partial_unit, abi.DW_TAG_type_unit):
            raise DamageError("its first entry is invalid")

    def unit_number(self, address: uint64_t) -> int:
        """Return the index in ``units`` for an address, or -1, reading nothing."""
        return self.unit_map.owner_at(address)

    def unit_at(self, address: uint64_t) -> Unit | None:
        """Return the unit that holds an address. It is valid while the file is open."""
        if self.elf.closed:
            raise ValueError("the ELF file is closed")
        index: cython.int = self.unit_map.owner_at(address)
        if index < 0:
            return None
        unit: Unit = self.units[index]
        if not unit.loaded:
            unit.load()
        return unit
