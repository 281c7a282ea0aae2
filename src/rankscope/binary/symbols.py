"""The functions and data that an ELF file defines, and those that it imports."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from rankscope.binary.elf import (
    SHT_DYNSYM,
    SHT_RELA,
    SHT_SYMTAB,
    ElfFile,
    Section,
    string_at,
)

_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")
_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_STT_FILE = 4
_STB_LOCAL = 0


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    unit: str = ""
    """For a local symbol, the source file that the table lists it under."""


class SymbolTable:
    """The symbols of a file and, if that is stripped, of its separate debug file."""

    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf

    @cached_property
    def _tables(self) -> list[tuple[bytes, bytes]]:
        tables = [*_tables(self._elf, SHT_SYMTAB)]
        if not tables and self._elf.debug_file:
            tables += _tables(self._elf.debug_file, SHT_SYMTAB)
        return [*tables, *_tables(self._elf, SHT_DYNSYM)]

    @cached_property
    def _functions(self) -> dict[int, list[tuple[bytes, int, int, int]]]:
        """By address: the string table, name, size and file name of each alias."""
        functions: dict[int, list[tuple[bytes, int, int, int]]] = {}
        for entries, names in self._tables:
            unit = 0
            for name, info, section, address, size in _SYMBOL.iter_unpack(entries):
                if info & 15 in _FUNCTION_TYPES and section:
                    alias = names, name, size, unit if info >> 4 == _STB_LOCAL else 0
                    functions.setdefault(address, []).append(alias)
                elif info & 15 == _STT_FILE:
                    unit = name
        return functions

    @cached_property
    def _addresses(self) -> list[int]:
        return sorted(self._functions)

    @cached_property
    def function_sizes(self) -> dict[int, int]:
        """By address: the size of each function, which is 0 if unknown."""
        return {
            address: max([alias[2] for alias in aliases])
            for address, aliases in self._functions.items()
        }

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        by_name: dict[str, list[int]] = {}
        for address, aliases in self._functions.items():
            for name in {string_at(alias[0], alias[1]) for alias in aliases}:
                by_name.setdefault(name, []).append(address)
        return by_name

    def addresses_of(self, name: str) -> list[int]:
        """Return where the functions of that link name start."""
        return self._by_name.get(name, [])

    def containing(self, text: str) -> list[Symbol]:
        """Return the functions whose link names hold the text."""
        return [
            Symbol(name, address, self.function_sizes[address])
            for name, addresses in self._by_name.items()
            if text in name
            for address in addresses
        ]

    def aliases(self, address: int) -> list[Symbol]:
        """Return the functions that start at an address, the plainest name first."""
        found = [
            Symbol(
                string_at(names, name).partition("@")[0],
                address,
                size,
                string_at(names, unit) if unit else "",
            )
            for names, name, size, unit in self._functions.get(address, ())
        ]
        return sorted(set(found), key=_plainness) if len(found) > 1 else found

    def name_at(self, address: int) -> str | None:
        """Return the plainest name of the function that starts at an address."""
        aliases = self.aliases(address)
        return aliases[0].name if aliases else None

    def around(self, address: int, count: int) -> list[Symbol]:
        """Return the functions before one, the nearest first, and then those after."""
        index = bisect_right(self._addresses, address)
        before = self._addresses[max(index - 1 - count, 0) : max(index - 1, 0)]
        after = self._addresses[index : index + count]
        return [self.aliases(start)[0] for start in (*reversed(before), *after)]

    def functions(self) -> list[Symbol]:
        """Return one symbol for each function, in order of address."""
        return [self.aliases(address)[0] for address in self._addresses]

    def function_at(self, address: int) -> Symbol | None:
        """Return the function whose extent holds an address, not just the nearest."""
        index = bisect_right(self._addresses, address)
        # Assembly may have a few entry points within one function.
        for start in reversed(self._addresses[max(index - 4, 0) : index]):
            for symbol in self.aliases(start):
                if address < start + max(symbol.size, 1):
                    return symbol
        return None

    def find(self, name: str) -> Symbol | None:
        """Return the function or variable of that link name, if it is defined here."""
        wanted = name.encode() + b"\0"
        for entries, names in self._tables:
            if wanted in names:
                for offset, _, section, address, size in _SYMBOL.iter_unpack(entries):
                    if section and names.startswith(wanted, offset):
                        return Symbol(name, address, size)
        return None

    def mentions(self, text: str) -> bool:
        """Return whether any symbol's name, defined or imported, holds the text."""
        return any(text.encode() in names for _, names in self._tables)

    @cached_property
    def slots(self) -> dict[int, str]:
        """By address: the symbol that the loader writes into each slot of the GOT."""
        slots: dict[int, str] = {}
        for section in self._elf.sections:
            if section.type == SHT_RELA and (table := _linked(self._elf, section)):
                slots.update(_named_slots(self._elf, section, table))
        return slots


def _plainness(symbol: Symbol) -> tuple[bool, bool, int, int, str]:
    """Prefer ``read`` to ``__libc_read``, and ``MPI_Recv`` to ``PMPI_Recv``."""
    name = symbol.name
    underscores = len(name) - len(name.lstrip("_"))
    return not symbol.size, "." in name, underscores, len(name), name


def _linked(elf: ElfFile, section: Section) -> Section | None:
    return elf.sections[section.link] if 0 < section.link < len(elf.sections) else None


def _entries(elf: ElfFile, section: Section, layout: struct.Struct) -> bytes:
    whole = section.size - section.size % layout.size
    return elf.contents(section._replace(size=whole))


def _tables(elf: ElfFile, kind: int) -> Iterator[tuple[bytes, bytes]]:
    for section in elf.sections:
        if section.type == kind and (names := _linked(elf, section)):
            yield _entries(elf, section, _SYMBOL), elf.contents(names)


def _named_slots(
    elf: ElfFile, relocations: Section, table: Section
) -> Iterator[tuple[int, str]]:
    strings = _linked(elf, table)
    if table.type != SHT_DYNSYM or strings is None:
        return
    symbols, names = _entries(elf, table, _SYMBOL), elf.contents(strings)
    entries = _entries(elf, relocations, _RELOCATION)
    for slot, _, symbol, addend in _RELOCATION.iter_unpack(entries):
        if symbol and not addend and symbol * _SYMBOL.size < len(symbols):
            name = _SYMBOL.unpack_from(symbols, symbol * _SYMBOL.size)[0]
            yield slot, string_at(names, name)
