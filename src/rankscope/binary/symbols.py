# cython: wraparound=False, infer_types=True
"""The functions and data that an ELF file defines, and those that it imports.

A large library has a million symbols, so a name becomes a string only when asked for.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import strcmp, strcspn, strstr
from cython.cimports.rankscope.binary.symbols import Alias, ElfRelocation, ElfSymbol
from cython.cimports.rankscope.binary.tables import count_up_to, sort_by_address

from rankscope.binary.elf import SHT_DYNSYM, SHT_RELA, SHT_SYMTAB, ElfFile, Section
from rankscope.binary.tables import Vector

_STT_FUNC = cython.declare(cython.int, 2)
_STT_FILE = cython.declare(cython.int, 4)
_STT_GNU_IFUNC = cython.declare(cython.int, 10)
_STB_LOCAL = cython.declare(cython.int, 0)
_MOST_INNER_ENTRIES = cython.declare(cython.int, 16)


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    unit: str = ""
    """For a local symbol, the source file that the table lists it under."""


class Table:
    """A section of symbols, with its strings."""

    def __init__(self, elf: ElfFile, section: Section) -> None:
        linked = section.link < len(elf.sections)
        self.entries = elf.contents(section)
        self.names = elf.contents(elf.sections[section.link]) if linked else b""
        self.count = len(self.entries) // cython.sizeof(ElfSymbol)

    def symbol(self, index: cython.Py_ssize_t) -> cython.pointer[ElfSymbol]:
        start: cython.p_char = self.entries
        return cython.cast(cython.pointer[ElfSymbol], start) + index

    def name(self, index: cython.Py_ssize_t) -> cython.p_char:
        """Return a symbol's name, which ends at the latest where the bytes do."""
        names: cython.p_char = self.names
        offset: cython.Py_ssize_t = self.symbol(index).name
        return names + min(offset, len(self.names))


@cython.cfunc
def _text(name: cython.p_char) -> str:
    """Decode a name, without the version after any ``@``."""
    text: str = name[: strcspn(name, b"@")].decode("utf-8", "replace")
    return text


@cython.cfunc
def _symbol(alias: cython.pointer[Alias]) -> Symbol:
    unit = _text(alias.unit) if alias.unit else ""
    return Symbol(_text(alias.name), alias.address, alias.size, unit)


def _plainness(symbol: Symbol) -> tuple[bool, bool, int, int, str]:
    """Prefer ``read`` to ``__libc_read``, and ``MPI_Recv`` to ``PMPI_Recv``."""
    name = symbol.name
    underscores = len(name) - len(name.lstrip("_"))
    return not symbol.size, "." in name, underscores, len(name), name


class SymbolTable:
    """The symbols of a file and, if that is stripped, of its separate debug file."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self.tables: list[Table] | None = None
        self.indexed = False
        self.by_name: dict[str, list[int]] | None = None
        self.by_slot: dict[int, str] | None = None

    def _tables(self) -> list[Table]:
        if self.tables is None:
            tables = [*_tables(self.elf, SHT_SYMTAB)]
            if not tables and self.elf.debug_file:
                tables += _tables(self.elf.debug_file, SHT_SYMTAB)
            self.tables = [*tables, *_tables(self.elf, SHT_DYNSYM)]
        return self.tables

    def _index(self) -> cython.void:
        """Sort the functions by address, once."""
        if self.indexed:
            return
        self.alias_store = Vector(cython.sizeof(Alias))
        table: Table
        for table in self._tables():
            unit = cython.cast(cython.p_char, cython.NULL)
            for index in range(table.count):
                symbol = table.symbol(index)
                if symbol.info & 15 == _STT_FILE:
                    unit = table.name(index)
                elif symbol.info & 15 in (_STT_FUNC, _STT_GNU_IFUNC) and symbol.section:
                    alias = cython.cast(cython.pointer[Alias], self.alias_store.push())
                    alias[0] = Alias(symbol.value, symbol.size, table.name(index), unit)
                    if symbol.info >> 4 != _STB_LOCAL:
                        alias.unit = cython.NULL
        self.sorted = cython.cast(cython.pointer[Alias], self.alias_store.data)
        self.count = self.alias_store.length
        sort_by_address(self.sorted, self.count, cython.sizeof(Alias))
        self.address_store = Vector(cython.sizeof(uint64_t))
        for index in range(self.count):
            address = cython.cast(cython.pointer[uint64_t], self.address_store.push())
            address[0] = self.sorted[index].address
        self.indexed = True

    def _up_to(self, address: uint64_t) -> cython.Py_ssize_t:
        self._index()
        addresses = cython.cast(cython.pointer[uint64_t], self.address_store.data)
        count: cython.Py_ssize_t = count_up_to(addresses, self.count, address)
        return count

    def aliases(self, address: uint64_t) -> list[Symbol]:
        """Return the functions that start at an address, the plainest name first."""
        index: cython.Py_ssize_t = self._up_to(address) - 1
        found = []
        while index >= 0 and self.sorted[index].address == address:
            found.append(_symbol(self.sorted + index))
            index -= 1
        return sorted(set(found), key=_plainness) if len(found) > 1 else found

    def name_at(self, address: uint64_t) -> str | None:
        """Return the plainest name of the function that starts at an address."""
        last: cython.Py_ssize_t = self._up_to(address) - 1
        if last < 0 or self.sorted[last].address != address:
            return None
        index: cython.Py_ssize_t = last - 1
        while index >= 0 and self.sorted[index].address == address:
            if strcmp(self.sorted[index].name, self.sorted[last].name):
                return self.aliases(address)[0].name
            index -= 1
        return _text(self.sorted[last].name)

    def function_at(self, address: int) -> Symbol | None:
        """Return the function whose extent holds an address, not just the nearest."""
        if address >> 64:
            return None  # a wild address, from a damaged stack
        last: cython.Py_ssize_t = self._up_to(address) - 1
        # Assembly may have a few entry points within one function.
        for index in range(last, max(last - _MOST_INNER_ENTRIES, -1), -1):
            start = self.sorted[index].address
            if address == start or address - start < self.sorted[index].size:
                for symbol in self.aliases(start):
                    if address - start < max(symbol.size, 1):
                        return symbol
        return None

    def sizes(self) -> dict[int, int]:
        """Return the size of each function, or 0 if unknown, in order of address."""
        self._index()
        sizes = {}
        size: uint64_t = 0
        for index in range(self.count):
            alias = self.sorted + index
            size = max(size, alias.size)
            if index + 1 == self.count or alias[1].address != alias.address:
                sizes[alias.address], size = size, 0
        return sizes

    def functions(self) -> list[Symbol]:
        """Return one symbol for each function, in order of address."""
        return [self.aliases(address)[0] for address in self.sizes()]

    def around(self, address: uint64_t, count: cython.int) -> list[Symbol]:
        """Return the functions before one, the nearest first, and then those after."""
        after: cython.Py_ssize_t = self._up_to(address)
        nearby = [*range(after - 1, max(after - 1 - count, -1), -1)]
        nearby += range(after, min(after + count, self.count))
        starts = dict.fromkeys([self.sorted[index].address for index in nearby])
        return [self.aliases(start)[0] for start in starts if start != address]

    def containing(self, text: str) -> list[Symbol]:
        """Return the functions whose link names hold the text."""
        self._index()
        wanted: bytes = text.encode()
        return [
            _symbol(self.sorted + index)
            for index in range(self.count)
            if strstr(self.sorted[index].name, wanted)
        ]

    def addresses_of(self, name: str) -> list[int]:
        """Return where the functions of that link name start."""
        if self.by_name is None:
            self._index()
            self.by_name = {}
            for index in range(self.count):
                alias = self.sorted + index
                self.by_name.setdefault(_text(alias.name), []).append(alias.address)
        return sorted(set(self.by_name.get(name, ())))

    def find(self, name: str) -> Symbol | None:
        """Return the function or variable of that link name, if it is defined here."""
        wanted: bytes = name.encode()
        table: Table
        for table in self._tables():
            for index in range(table.count):
                symbol = table.symbol(index)
                if symbol.section and strcmp(table.name(index), wanted) == 0:
                    return Symbol(name, symbol.value, symbol.size)
        return None

    def mentions(self, text: str) -> bool:
        """Return whether any symbol's name, defined or imported, holds the text."""
        table: Table
        for table in self._tables():  # noqa: SIM110
            if text.encode() in table.names:
                return True
        return False

    @property
    def slots(self) -> dict[int, str]:
        """By address: the symbol that the loader writes into each slot of the GOT."""
        if self.by_slot is None:
            sections = self.elf.sections
            slots: dict[int, str] = {}
            for section in sections:
                linked = (
                    sections[section.link] if section.link < len(sections) else None
                )
                if section.type == SHT_RELA and linked and linked.type == SHT_DYNSYM:
                    table = Table(self.elf, linked)
                    slots |= _named_slots(self.elf.contents(section), table)
            self.by_slot = slots
        return self.by_slot


def _tables(elf: ElfFile, kind: int) -> Iterator[Table]:
    return (Table(elf, section) for section in elf.sections if section.type == kind)


@cython.cfunc
def _named_slots(relocations: bytes, table: Table) -> dict[int, str]:
    start: cython.p_char = relocations
    slots = {}
    for index in range(len(relocations) // cython.sizeof(ElfRelocation)):
        relocation = cython.cast(cython.pointer[ElfRelocation], start) + index
        if 0 < relocation.symbol < table.count and not relocation.addend:
            slots[relocation.slot] = _text(table.name(relocation.symbol))
    return slots
