"""Say which function, file and line an address belongs to, inlined calls included."""

from functools import cached_property
from typing import NamedTuple

from rankscope.binary.dwarf import DebugInfo
from rankscope.binary.dwarf_unit import Function
from rankscope.binary.elf import ElfFile
from rankscope.binary.names import Canonicaliser, cilk, region_parent
from rankscope.binary.symbols import SymbolTable
lazy from rankscope.binary.decoder import Decoder
lazy from rankscope.binary.outlining import address_taker


class SourceFrame(NamedTuple):
    """A place in a function. Whatever is unknown is ``None``."""

    function: str | None
    link_name: str | None
    file: str | None
    line: int | None
    inlined: bool


class Symboliser:
    """Looks link-time addresses up in one file, reading no more than it must.

    To place a call, look up its return address minus one.
    """

    def __init__(self, elf: ElfFile, names: Canonicaliser | None = None) -> None:
        self.elf = elf
        self.symbols = SymbolTable(elf)
        self._chosen_names = names
        self._function_names: dict[tuple[str, str, str], str] = {}
        self._region_parents: dict[int, str] = {}

    @cached_property
    def names(self) -> Canonicaliser:
        """The rules asked for, or else the defaults, with Cilk's in a Cilk program."""
        if self._chosen_names:
            return self._chosen_names
        if self.symbols.mentions("\0_cilk_") or self.symbols.mentions("\0Cilk_"):
            return Canonicaliser().then(cilk)
        return Canonicaliser()

    @cached_property
    def debug_info(self) -> DebugInfo:
        return DebugInfo(self.elf)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.elf)

    def function(self, address: int) -> str | None:
        """Return the procedure's name from symbols alone, without opening DWARF."""
        symbol = self.symbols.function_at(address)
        return self.names(symbol.name) if symbol else None

    def callee(self, target: int) -> str | None:
        """Return the link name that a call reaches: directly, by the PLT or the GOT."""
        if name := self.symbols.name_at(target) or self.symbols.slots.get(target):
            return name
        stubs = self.decoder.architecture.stubs(self.elf.read(target, 16), target)
        return self.symbols.slots.get(dict(stubs).get(target, 0))

    def frames(self, address: int) -> list[SourceFrame]:
        """Return the procedure and then the calls inlined into it, outermost first."""
        if not 0 <= address < 1 << 64:
            return [SourceFrame(None, None, None, None, False)]
        files = self.debug_info.files
        unit = self.debug_info.unit_at(address)
        file, line = unit.line_at(address) if unit else (0, 0)
        instance = unit.instance_at(address) if unit else None
        frames = []
        while instance and instance.caller:
            callee = instance.function
            # clang inlines the body of a region into a wrapper that has no source.
            if region_parent(callee.link_name) is None:
                names = self.name_of(callee), callee.link_name or None
                frames.append(SourceFrame(*names, files[file], line or None, True))
                file, line = instance.call_file, instance.call_line
            instance = instance.caller
        function = instance.function if instance else None
        if symbol := self.symbols.function_at(address):
            name = self.procedure_name(symbol.name, symbol.address, function)
            names = name, symbol.name
        elif function:
            names = self.name_of(function), function.link_name or None
        else:
            names = None, None
        frames.append(SourceFrame(*names, files[file], line or None, False))
        return frames[::-1]

    def name_of(self, function: Function) -> str | None:
        """Return the canonical name of a function that DWARF describes."""
        if function.shown is None:
            key = function.link_name, function.language, function.name
            if key not in self._function_names:  # Each unit describes it anew.
                self._function_names[key] = self.names(*key)
            function.shown = self._function_names[key]
        return function.shown or None

    def procedure_name(
        self, link_name: str, entry: int, function: Function | None
    ) -> str:
        """Return the canonical name of a symbol, given what DWARF has on it."""
        parent = self._region_parent(entry) if region_parent(link_name) == "" else ""
        if function is None:
            return self.names(link_name, parent=parent)
        return self.names(link_name, function.language, function.name, parent)

    def _region_parent(self, region: int) -> str:
        if region not in self._region_parents:
            self._region_parents[region] = ""  # in case regions refer to each other
            self._region_parents[region] = self._find_region_parent(region)
        return self._region_parents[region]

    def _find_region_parent(self, region: int) -> str:
        taker = address_taker(self.decoder, self.symbols, region)
        if taker is None:
            return ""
        link_name = self.frames(taker)[-1].link_name or ""
        outer = self.symbols.function_at(taker)
        if outer and region_parent(link_name) == "":
            return self._region_parent(outer.address)
        return link_name
