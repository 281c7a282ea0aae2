"""Say which function, file and line an address belongs to, inlined calls included."""

from functools import cached_property
from typing import NamedTuple

from rankscope.binary.dwarf import DebugInfo, Function
from rankscope.binary.elf import ElfFile
from rankscope.binary.names import Canonicaliser, cilk
from rankscope.binary.symbols import SymbolTable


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

    def function(self, address: int) -> str | None:
        """Return the procedure's name from symbols alone, without opening DWARF."""
        symbol = self.symbols.function_at(address)
        return self.names(symbol.name) if symbol else None

    def frames(self, address: int) -> list[SourceFrame]:
        """Return the procedure and then the calls inlined into it, outermost first."""
        files = self.debug_info.files
        unit = self.debug_info.unit_at(address)
        file, line = unit.line_at(address) if unit else (0, 0)
        instance = unit.instance_at(address) if unit else None
        frames = []
        while instance and instance.caller:
            callee = instance.function
            name, link_name = self.name_of(callee), callee.link_name or None
            frames.append(SourceFrame(name, link_name, files[file], line or None, True))
            file, line = instance.call_file, instance.call_line
            instance = instance.caller
        symbol = self.symbols.function_at(address)
        if symbol:
            link_name = symbol.name
            declared = instance.function.name if instance else ""
            name = self.names(link_name, unit.language if unit else "", declared)
        elif instance:
            name, link_name = (
                self.name_of(instance.function),
                instance.function.link_name,
            )
        else:
            name = link_name = None
        frames.append(SourceFrame(name, link_name, files[file], line or None, False))
        return frames[::-1]

    def name_of(self, function: Function) -> str | None:
        return self.names(function.link_name, function.language, function.name) or None
