"""Which file is mapped where in a process, be it alive, sampled or dumped.

A ``Modules`` is shared by all processes of a host, so that each file is opened once,
and each of its call-frame rules and symbols is read once.
"""

import os
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from rankscope.binary.call_frames import CallFrames
from rankscope.binary.elf import ElfFile
from rankscope.binary.symbolise import Symboliser
from rankscope.errors import InputError

PAGE = 4096
VDSO = "[vdso]"
DELETED = " (deleted)"
_LARGEST_IMAGE = 1 << 30


class Mapping(NamedTuple):
    """A range of addresses that shows part of a file."""

    start: int
    end: int
    offset: int
    path: str
    identity: object = None
    """What tells two files of one path apart, such as their device and inode."""


class Module:
    """A mapped file. If it cannot be read, its addresses are offsets in it."""

    def __init__(self, path: str, elf: ElfFile | None) -> None:
        self.path = path.removesuffix(DELETED)
        self.name = os.path.basename(self.path)
        self.elf = elf

    def __repr__(self) -> str:
        return f"<Module {self.path}>"

    @cached_property
    def call_frames(self) -> CallFrames | None:
        with suppress(InputError):
            return CallFrames(self.elf) if self.elf else None
        return None

    @cached_property
    def symboliser(self) -> Symboliser | None:
        return Symboliser(self.elf) if self.elf else None

    def close(self) -> None:
        if call_frames := vars(self).get("call_frames"):
            call_frames.close()
        if self.elf:
            self.elf.close()


class Modules(dict[tuple[str, object], Module]):
    """The open files of any number of address spaces. Use it as a context manager."""

    def __enter__(self) -> Modules:
        return self

    def __exit__(self, *_: object) -> None:
        while self:
            self.popitem()[1].close()


def link_address(elf: ElfFile | None, mapping: Mapping, address: int) -> int:
    offset = address - mapping.start + mapping.offset
    linked = elf.address_of_offset(offset) if elf else None
    # A damaged core or file can put it past 64 bits, which compiled code cannot take.
    return (offset if linked is None else linked) % (1 << 64)


class AddressSpace:
    """Mappings of the files that their paths name. Subclasses also have memory."""

    def __init__(self, modules: Modules, mappings: Iterable[Mapping] = ()) -> None:
        self.modules = modules
        self._mappings = sorted(mappings, key=_start)

    def add(self, mapping: Mapping) -> bool:
        """Map a range. Return whether that replaced anything, as ``dlopen`` may."""
        kept, replaced = [mapping], False
        for old in self._mappings:
            if old.end <= mapping.start or mapping.end <= old.start:
                kept.append(old)
                continue
            replaced = True
            if old.start < mapping.start:
                kept.append(old._replace(end=mapping.start))
            if mapping.end < old.end:
                offset = old.offset + mapping.end - old.start
                kept.append(old._replace(start=mapping.end, offset=offset))
        self._mappings = sorted(kept, key=_start)
        return replaced

    def mappings(self) -> list[Mapping]:
        return self._mappings

    def mapping_at(self, address: int) -> Mapping | None:
        mappings = self.mappings()
        index = bisect_right(mappings, address, key=_start) - 1
        found = index >= 0 and address < mappings[index].end
        return mappings[index] if found else None

    def locate(self, address: int) -> tuple[Module, int] | None:
        """Return the module that holds an address, and the link-time address in it."""
        mapping = self.mapping_at(address)
        if mapping is None:
            return None
        key = mapping.path, mapping.identity
        module = self.modules.get(key)
        if module is None:
            module = self.modules[key] = Module(mapping.path, self.open(mapping))
        return module, link_address(module.elf, mapping, address)

    def read(self, address: int, size: int) -> bytes:
        """Return the memory at an address: less, or none, where it is unreadable."""
        return b""

    def open(self, mapping: Mapping) -> ElfFile | None:
        """Return the file that is mapped there, and never a later one of its name."""
        with suppress(InputError):
            return ElfFile(mapping.path)
        return None

    def parts_of(self, mapping: Mapping) -> list[Mapping]:
        """Return all the mappings of a mapping's file."""
        return [each for each in self.mappings() if each[3:] == mapping[3:]]

    def first_page(self, mapping: Mapping) -> bytes:
        """Return a file's first page, which holds its headers and its build-id."""
        start = next((each for each in self.parts_of(mapping) if not each.offset), None)
        return self.read(start.start, PAGE) if start else b""

    def image_in_memory(self, mapping: Mapping) -> ElfFile | None:
        """Piece a file together from its mappings: enough to unwind, but no symbols."""
        parts = self.parts_of(mapping)
        size = max((each.offset + each.end - each.start for each in parts), default=0)
        if size > _LARGEST_IMAGE or not self.first_page(mapping).startswith(b"\x7fELF"):
            return None
        image = bytearray(size)
        for start, end, offset, *_ in parts:
            data = self.read(start, end - start)
            image[offset : offset + len(data)] = data
        if mapping.path != VDSO:
            image[0x28:0x30] = bytes(8)  # e_shoff: the section table is never loaded
        with suppress(InputError):
            return ElfFile.from_bytes(mapping.path.removesuffix(DELETED), bytes(image))
        return None


def _start(mapping: Mapping) -> int:
    return mapping.start
