# cython: wraparound=False
"""The line table and the inlined calls of one compilation unit.

Types and variables, which are most of DWARF, are skipped. A function is named when it
is first met.
"""

from __future__ import annotations

import os

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary import libdw_abi as abi
from cython.cimports.rankscope.binary.dwarf_unit import Row
from cython.cimports.rankscope.binary.libdw_abi import Attribute, Die
from cython.cimports.rankscope.binary.libdw_calls import (
    claim_ranges,
    dw,
    number_of,
    text_of,
)
from cython.cimports.rankscope.binary.tables import count_up_to

from rankscope.binary import libdw
from rankscope.binary.libdw_calls import DamageError
from rankscope.binary.tables import RangeMap, Vector

_LANGUAGES = {
    **dict.fromkeys((0x01, 0x02, 0x0C, 0x1D, 0x2C), "c"),
    **dict.fromkeys((0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B), "c++"),
    **dict.fromkeys((0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D), "fortran"),
}
_DEEPEST_NESTING = cython.declare(cython.int, 200)
_MOST_PADDING = cython.declare(cython.int, 16)  # bytes after the entries of a unit
_LARGEST_ROOT = cython.declare(cython.int, 512)  # bytes


class SourceFiles:
    """The paths that all units have met so far, from index 1."""

    def __init__(self) -> None:
        self.paths: list[str | None] = [None]
        self.indexes: dict[str, int] = {}

    def index(self, path: str) -> cython.int:
        known = self.indexes.get(path)
        if known is None:
            plain = os.path.normpath(path)
            known = self.indexes[path] = self.indexes.setdefault(plain, len(self.paths))
            if known == len(self.paths):
                self.paths.append(plain)
        return known


class Function:
    """A function of the source. ``file`` is an index into ``DebugInfo.files``."""

    def __init__(
        self,
        name: str,
        link_name: str,
        language: str,
        file: cython.int,
        line: cython.int,
    ) -> None:
        self.name = name
        self.link_name = link_name
        self.language = language
        self.file = file
        self.line = line
        self.shown: str | None = None
        """Its canonical name, once a symboliser has worked that out."""


class Instance:
    """The code of a function: out of line, or inlined into ``caller``."""

    def __init__(self, caller: Instance | None) -> None:
        self.caller = caller
        self.depth: cython.int = 0 if caller is None else caller.depth + 1
        self.function: Function = _UNDESCRIBED
        self.call_file = 0
        self.call_line = 0
        self.die = Die(cython.NULL, cython.NULL, cython.NULL, 0)


_UNDESCRIBED = cython.declare(Function, Function("", "", "", 0, 0))


class Unit:
    """A compilation unit, which ``DebugInfo.unit_at`` gives ready to be asked."""

    def __init__(
        self, offset: uint64_t, sources: SourceFiles, warnings: list[str]
    ) -> None:
        self.sources = sources
        self.warnings = warnings
        self.offset = offset
        self.die = Die(cython.NULL, cython.NULL, cython.NULL, 0)
        self.end = cython.cast(cython.p_char, cython.NULL)
        self.loaded = False
        self.has_markers = False

    def unload(self) -> cython.void:
        """Free what was read, to be read again if it is needed."""
        self.loaded = False
        self.file_ids: dict[int, int] = {}
        self.functions: dict[int, Function] = {}
        self.addresses = Vector(cython.sizeof(uint64_t))
        self.rows = Vector(cython.sizeof(Row))
        self.instances: list[Instance] = []
        self.instance_map = RangeMap()

    def load(self) -> cython.void:
        self.unload()
        self.loaded = True
        self.folder = text_of(cython.address(self.die), abi.DW_AT_comp_dir)
        entries: Die = self._entries()
        self.producer = text_of(cython.address(entries), abi.DW_AT_producer)
        language = number_of(cython.address(entries), abi.DW_AT_language)
        self.language = _LANGUAGES.get(language, "")
        try:
            self._read_lines()
            end = self._read_children(cython.address(entries), -1, 0, False)
            if not end and dw.haschildren(cython.address(entries)):
                end = cython.cast(cython.p_char, entries.position) + _LARGEST_ROOT
            if end and entries.unit == self.die.unit and end + _MOST_PADDING < self.end:
                raise DamageError("its entries end early")
        except DamageError as damage:
            self.warnings.append(damage.warning(self.offset))
        self.instance_map.settle()

    def _entries(self) -> Die:
        """Return the root of the unit's entries, which may be in a ``.dwo`` file."""
        kind: cython.uchar = 0
        split = Die(cython.NULL, cython.NULL, cython.NULL, 0)
        none: cython.p_void = cython.NULL
        dw.cu_info(
            self.die.unit,
            none,
            cython.address(kind),
            cython.NULL,
            cython.address(split),
            none,
            none,
            none,
        )
        if kind != abi.DW_UT_skeleton:
            return self.die
        if split.position:
            return split
        self.warnings.append(
            f"the .dwo file of the DWARF unit at {self.offset:#x} is missing from "
            f"{self.folder}, so its inlined calls are unknown"
        )
        return self.die

    def _read_lines(self) -> cython.void:
        if not dw.hasattr(cython.address(self.die), abi.DW_AT_stmt_list):
            return
        lines: cython.p_void = cython.NULL
        count: cython.size_t = 0
        if dw.getsrclines(
            cython.address(self.die), cython.address(lines), cython.address(count)
        ):
            raise DamageError(libdw.last_error())
        addresses = cython.cast(cython.pointer[uint64_t], self.addresses.fill(count, 0))
        rows = cython.cast(cython.pointer[Row], self.rows.fill(count, 0))
        last_path: cython.p_char = cython.NULL
        file: cython.int = 0
        column: cython.int = 0
        index: cython.size_t
        for index in range(count):
            line = dw.onesrcline(lines, index)
            row = rows + index
            dw.lineaddr(line, addresses + index)
            dw.lineno(line, cython.address(row.line))
            dw.linecol(line, cython.address(column))
            dw.linediscriminator(line, cython.address(row.discriminator))
            dw.linebeginstatement(line, cython.address(row.begins_statement))
            dw.lineendsequence(line, cython.address(row.ends_sequence))
            path = dw.linesrc(line, cython.NULL, cython.NULL)
            if path != last_path:
                file = self._file_id(path)
                last_path = path
            row.file = file
            row.line = max(row.line, 0)
            row.column = column
            self.has_markers |= not row.begins_statement

    def _read_children(
        self,
        parent: cython.pointer[Die],
        caller: cython.int,
        nesting: cython.int,
        local: cython.bint,
    ) -> cython.p_char:
        """Collect instances, and return where the entries end, if that is known.

        Only a type that is ``local`` to a function can hold any.
        """
        if nesting > _DEEPEST_NESTING:
            raise DamageError("its entries nest too deeply")
        entry = cython.declare(Die)
        following = Die(cython.NULL, cython.NULL, cython.NULL, 0)
        die = cython.address(entry)
        status: cython.int = dw.child(parent, die)
        while status == 0:
            tag: cython.int = dw.tag(die)
            if tag == abi.DW_TAG_subprogram:
                if not dw.hasattr(die, abi.DW_AT_declaration):
                    instance = self._add_instance(die, -1)
                    self._read_children(die, instance, nesting + 1, True)
            elif tag == abi.DW_TAG_inlined_subroutine:
                instance = self._add_instance(die, caller) if caller >= 0 else -1
                if instance >= 0:
                    self._read_children(die, instance, nesting + 1, True)
            elif tag in (
                abi.DW_TAG_lexical_block,
                abi.DW_TAG_try_block,
                abi.DW_TAG_catch_block,
                abi.DW_TAG_namespace,
                abi.DW_TAG_module,
            ) or (
                local
                and tag
                in (
                    abi.DW_TAG_class_type,
                    abi.DW_TAG_structure_type,
                    abi.DW_TAG_union_type,
                )
            ):
                self._read_children(die, caller, nesting + 1, local)
            status = dw.siblingof(die, cython.address(following))
            entry = following
        if status < 0:
            raise DamageError(libdw.last_error())
        return cython.cast(cython.p_char, following.position)

    def _add_instance(self, die: cython.pointer[Die], caller: cython.int) -> cython.int:
        index: cython.int = len(self.instances)
        if not (dw.hasattr(die, abi.DW_AT_low_pc) or dw.hasattr(die, abi.DW_AT_ranges)):
            return -1
        # It is listed first, since it may own some addresses before damage is met.
        instance = Instance(self.instances[caller] if caller >= 0 else None)
        instance.die = die[0]
        self.instances.append(instance)
        return index if claim_ranges(die, self.instance_map, index, caller) else -1

    def _file_id(self, path: cython.p_char) -> cython.int:
        if not path:
            return 0
        key = cython.cast(cython.size_t, path)
        known = self.file_ids.get(key)
        if known is None:
            text = path.decode("utf-8", "replace")
            # libdw has already put a relative folder before the files in it.
            if not text.startswith(self.folder + "/"):
                text = os.path.join(self.folder, text)
            known = self.file_ids[key] = self.sources.index(text)
        return known

    def _file_attribute(
        self, die: cython.pointer[Die], name: cython.uint
    ) -> cython.int:
        found = cython.declare(Attribute)
        index: uint64_t = 0
        attribute = dw.attr_integrate(die, name, cython.address(found))
        if dw.formudata(attribute, cython.address(index)):
            return 0
        # After dwz or link-time optimisation, the index is into another unit's table.
        owner: Die = self.die
        none: cython.p_void = cython.NULL
        if found.unit != self.die.unit:
            kind: cython.uchar = 0
            dw.cu_info(
                found.unit,
                none,
                cython.address(kind),
                cython.address(owner),
                cython.NULL,
                none,
                none,
                none,
            )
            if kind == abi.DW_UT_split_compile:
                owner = self.die
        files: cython.p_void = cython.NULL
        if dw.getsrcfiles(cython.address(owner), cython.address(files), cython.NULL):
            return 0
        return self._file_id(dw.filesrc(files, index, none, none))

    def _function(self, die: cython.pointer[Die]) -> Function:
        found = cython.declare(Attribute)
        origin: Die = die[0]
        attribute = dw.attr(die, abi.DW_AT_abstract_origin, cython.address(found))
        if not dw.formref_die(attribute, cython.address(origin)):
            origin = die[0]
        key = cython.cast(cython.size_t, origin.position)
        function = self.functions.get(key)
        if function is None:
            die = cython.address(origin)
            name = text_of(die, abi.DW_AT_name)
            function = self.functions[key] = Function(
                name,
                text_of(die, abi.DW_AT_linkage_name)
                or text_of(die, abi.DW_AT_MIPS_linkage_name)
                or name,
                self.language,
                self._file_attribute(die, abi.DW_AT_decl_file),
                number_of(die, abi.DW_AT_decl_line),
            )
        return function

    def described(self, index: cython.int) -> Instance:
        """Return an instance, with it and its callers named and placed."""
        found: Instance = self.instances[index]
        instance: Instance | None = found
        while instance is not None and instance.function is _UNDESCRIBED:
            die = cython.address(instance.die)
            instance.function = self._function(die)
            if instance.caller is not None:
                instance.call_file = self._file_attribute(die, abi.DW_AT_call_file)
                instance.call_line = number_of(die, abi.DW_AT_call_line)
            instance = instance.caller
        return found

    def rows_up_to(self, address: uint64_t) -> cython.Py_ssize_t:
        addresses = cython.cast(cython.pointer[uint64_t], self.addresses.data)
        count: cython.Py_ssize_t = count_up_to(
            addresses, self.addresses.length, address
        )
        return count

    def instance_at(self, address: uint64_t) -> Instance | None:
        """Return the innermost instance that holds an address."""
        index: cython.int = self.instance_map.owner_at(address)
        return self.described(index) if index >= 0 else None

    def line_at(self, address: uint64_t) -> tuple[int, int]:
        """Return the file index and line of an address, each 0 if unknown."""
        count: cython.Py_ssize_t = self.rows_up_to(address)
        if count == 0:
            return 0, 0
        row = cython.cast(cython.pointer[Row], self.rows.data) + count - 1
        if row.ends_sequence:
            return 0, 0
        return row.file, row.line

    def first_line_at(self, address: uint64_t) -> tuple[int, int]:
        """Like ``line_at``, but of several rows at the address take the first."""
        addresses = cython.cast(cython.pointer[uint64_t], self.addresses.data)
        rows = cython.cast(cython.pointer[Row], self.rows.data)
        for index in range(self.rows_up_to(address - 1), self.addresses.length):
            if addresses[index] != address:
                break
            if not rows[index].ends_sequence:
                return rows[index].file, rows[index].line
        return self.line_at(address)
