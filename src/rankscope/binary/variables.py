"""Read the arguments and locals of a frame, by their DWARF locations.

A value that the compiler did not keep, or whose register a callee has overwritten, is
``<optimized out>``. An argument may yet be had from what its caller says it passed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rankscope.binary import entries as dw
from rankscope.binary.address_space import Module
from rankscope.binary.entries import Entry
from rankscope.binary.expressions import (
    UnknownValueError,
    evaluate,
    locate,
    named_register,
)
from rankscope.binary.unwind import FrameMachine, MachineFrame, Reader, Site
from rankscope.binary.values import LOST, Printer, Storage, type_name

_FUNCTIONS = (dw.TAG_SUBPROGRAM, dw.TAG_INLINED)
_SCOPES = (*_FUNCTIONS, dw.TAG_BLOCK)
_TYPES = (dw.TAG_CLASS, dw.TAG_STRUCTURE, dw.TAG_UNION)
_MOST_CALLERS = 8


class NamedValue(NamedTuple):
    is_argument: bool
    type: str
    name: str
    value: str


class _Declaration(NamedTuple):
    entry: Entry
    is_argument: bool
    type: str
    name: str


class VariableReader:
    """Reads variables in any number of processes, searching each place's DWARF once."""

    def __init__(self) -> None:
        self._scopes: dict[tuple[Module | None, int], list[Entry]] = {}
        self._levels: dict[tuple[Module | None, int], list[list[_Declaration]]] = {}

    def scopes(self, site: Site) -> list[Entry]:
        """Return the procedure at a site, then its blocks and inlined calls there."""
        key = site.module, site.link_address
        if key not in self._scopes:
            self._scopes[key] = _scopes_at(*key)
        return self._scopes[key]

    def variables(
        self, frames: Sequence[MachineFrame], index: int, read: Reader
    ) -> list[list[NamedValue]]:
        """Return those of ``frames[index]``, then those of each call inlined there."""
        site = frames[index].site
        key = site.module, site.link_address
        if key not in self._levels:
            self._levels[key] = _declarations(self.scopes(site))
        machine = ScopeMachine(self, frames, index, read)
        return [
            [NamedValue(*each[1:], machine.text(each.entry)) for each in level]
            for level in self._levels[key]
        ]


class ScopeMachine(FrameMachine):
    """A frame, with its frame base and what its caller passed to it."""

    def __init__(
        self,
        reader: VariableReader,
        frames: Sequence[MachineFrame],
        index: int,
        read: Reader,
        callers_left: int = _MOST_CALLERS,
    ) -> None:
        super().__init__(frames[index], read)
        self._reader, self._frames, self._index = reader, frames, index
        self._callers_left = callers_left
        self.address = self.frame.site.link_address
        self.scopes = reader.scopes(self.frame.site)

    def value_of(self, entry: Entry, attribute: int) -> int:
        expression = entry.expression(attribute, self.address)
        if not expression:
            raise UnknownValueError
        return evaluate(expression, self)

    def frame_base(self) -> int:
        return self.value_of(self.scopes[0], dw.AT_FRAME_BASE)

    def passed(self, register: int) -> tuple[str, int]:
        """Return whom this frame's call site calls, and what it put in a register."""
        after = self.address + 1
        for site in (x for scope in self.scopes for x in scope.children()):
            returns_to = site.address(dw.AT_CALL_RETURN_PC) or site.address(
                dw.AT_LOW_PC
            )
            if site.tag not in dw.TAGS_CALL_SITE or returns_to != after:
                continue
            callee = site.reference(dw.AT_CALL_ORIGIN) or site
            for parameter in site.children():
                place = parameter.expression(dw.AT_LOCATION, self.address)
                value = next(filter(parameter.has, dw.ATS_CALL_VALUE), None)
                if place and value and named_register(place[0]) == register:
                    return callee.name, self.value_of(parameter, value)
        raise UnknownValueError

    def entry_value(self, register: int) -> int:
        outer = self._index + 1
        if outer == len(self._frames) or not self._callers_left:
            raise UnknownValueError
        caller = ScopeMachine(
            self._reader, self._frames, outer, self._read, self._callers_left - 1
        )
        callee, value = caller.passed(register)
        # After a tail call, the caller's arguments were another function's.
        if callee != self.scopes[0].name:
            raise UnknownValueError
        return value

    def storage(self, variable: Entry) -> Storage:
        if expression := variable.expression(dw.AT_LOCATION, self.address):
            return Storage(self, locate(expression, self))
        constant = variable.number(dw.AT_CONST_VALUE)
        if constant is None and (block := variable.block(dw.AT_CONST_VALUE)):
            constant = int.from_bytes(block, "little")
        return Storage.of_value(self, constant)

    def text(self, variable: Entry) -> str:
        module = self.frame.site.module
        unit = _unit_at(module, self.address)
        printer = Printer(self, self.address, unit[1] if unit else "", self.storage)
        try:
            return printer.text(variable.reference(dw.AT_TYPE), self.storage(variable))
        except UnknownValueError:
            return LOST


def _unit_at(module: Module | None, address: int) -> tuple[int, str] | None:
    symboliser = module.symboliser if module else None
    unit = symboliser.debug_info.unit_at(address) if symboliser else None
    return (unit.offset, unit.language) if unit else None


def _scopes_at(module: Module | None, address: int) -> list[Entry]:
    unit = _unit_at(module, address)
    root = (
        Entry.unit_at(module.elf, unit[0]) if unit and module and module.elf else None
    )
    scopes = [found] if root and (found := _procedure(root, address)) else []
    while scopes:
        inner = (x for x in scopes[-1].children() if x.tag in _SCOPES)
        if not (scope := next((x for x in inner if x.holds(address)), None)):
            break
        scopes.append(scope)
    return scopes


def _procedure(root: Entry, address: int) -> Entry | None:
    """Search outer entries first: nested procedures and lambdas are the rarer."""
    parents = [(root, False)]
    for parent, local in parents:
        for entry in parent.children():
            tag = entry.tag
            if tag == dw.TAG_SUBPROGRAM and entry.holds(address):
                return entry
            if tag in _SCOPES or (local and tag in _TYPES):
                parents.append((entry, True))
            elif tag in (dw.TAG_NAMESPACE, dw.TAG_MODULE):
                parents.append((entry, False))
    return None


def _source_order(entry: Entry) -> int:
    """GCC lists an inlined call's arguments backwards, but not their origins."""
    return (entry.reference(dw.AT_ABSTRACT_ORIGIN) or entry).identity


def _declarations(scopes: list[Entry]) -> list[list[_Declaration]]:
    levels: list[dict[str, _Declaration]] = []
    for scope in scopes:
        if scope.tag in _FUNCTIONS:
            levels.append({})
        for entry in sorted(scope.children(), key=_source_order):
            tag, name = entry.tag, entry.name
            made_up = entry.flag(dw.AT_ARTIFICIAL) and name != "this"
            defined = name and not made_up and not entry.has(dw.AT_DECLARATION)
            if tag in (dw.TAG_PARAMETER, dw.TAG_VARIABLE) and defined:
                kind = type_name(entry.reference(dw.AT_TYPE))
                # An inner block's variable hides an outer one of its name.
                levels[-1][name] = _Declaration(
                    entry, tag == dw.TAG_PARAMETER, kind, name
                )
    return [list(level.values()) for level in levels]
