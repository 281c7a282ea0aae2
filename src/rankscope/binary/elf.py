"""An ELF file: its segments, sections, symbols and separate debug file.

All addresses are link-time addresses. Opening reads only the headers; everything
else is read when first asked for.
"""

import mmap
import os
import stat
import struct
from collections.abc import Iterator
from ctypes import c_int, c_void_p
from functools import cached_property
from typing import NamedTuple

from rankscope.binary import libdw
from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.libc import memory_file
lazy from rankscope.binary.debugfile import find_debug_file, find_shared_file

ET_EXEC, ET_DYN, ET_CORE = 2, 3, 4
PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME = 1, 4, 0x6474E550
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 4, 7, 8, 11
MACHINES = {62: "x86_64", 183: "aarch64"}

_OTHER_MACHINES = {3: "i386", 8: "MIPS", 20: "PowerPC", 21: "PowerPC64", 22: "s390"}
_OTHER_MACHINES |= {40: "32-bit ARM", 190: "CUDA", 224: "AMD GPU", 243: "RISC-V"}
_HEADER = struct.Struct("<16xHH4xQQQ6xHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQQQ")
_SECTION = struct.Struct("<IIQQQQI4xQ8x")
_NT_GNU_BUILD_ID = 3
_ELF_C_READ_MMAP_PRIVATE = 11
_DWARF_C_READ = 0
_NO_SHARED_DWARF = -1


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & 1)


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    alignment: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & 4)


class ElfFile:
    """A 64-bit little-endian ELF file. Use it as a context manager, or ``close`` it.

    ``path`` is the name by which the file is known, and beside which its debug file
    is sought. The bytes come from ``source`` if that is given: another path, such as
    ``/proc/PID/map_files/...``, or an open descriptor, which stays the caller's.
    ``root`` is another file system to seek debug files in, as ``/proc/PID/root``.
    """

    def __init__(
        self, path: StrPath, source: StrPath | int | None = None, root: str = ""
    ) -> None:
        self.path = os.fspath(path)
        self.root = root
        self.descriptor = -1
        self.lacks_shared_dwarf = False
        try:
            self._open(self.path if source is None else source)
            self._read_headers()
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_bytes(cls, name: str, image: bytes) -> ElfFile:
        """Open an image that exists only in memory, such as the vDSO."""
        with memory_file("elf") as file:
            file.write(image)
            file.flush()
            return cls(name, file.fileno())

    def _open(self, source: StrPath | int) -> None:
        try:
            if isinstance(source, int):
                self.descriptor = os.dup(source)
            else:
                self.descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
            status = os.fstat(self.descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise self._refusal("not a regular file")
            if not status.st_size:
                raise self._refusal("not an ELF file: it is empty")
            self.image = mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ)
        except OSError as error:
            cause = f"cannot read the binary: {error.strerror}"
            raise InputError(cause, "Check the path.", self.path) from None

    def _refusal(self, cause: str) -> InputError:
        remedy = "Give an executable or shared library for x86-64 or aarch64."
        return InputError(cause, remedy, self.path)

    def _damage(self, cause: str) -> InputError:
        return InputError(cause, "Copy or build it again.", self.path)

    def _read_headers(self) -> None:
        if self.image[:4] != b"\x7fELF":
            raise self._refusal("not an ELF file")
        header = self.slice(0, _HEADER.size, "the ELF header")
        self.type: int
        self.entry: int
        self.type, machine, self.entry, segments_at, *rest = _HEADER.unpack(header)
        self._sections_at, _, segments, _, self._section_count, self._names_at = rest
        if header[5] == 2:
            machine = int.from_bytes(header[18:20], "big")
        if machine not in MACHINES:
            name = _OTHER_MACHINES.get(machine, f"ELF machine {machine}")
            raise self._refusal(f"unsupported architecture: {name}")
        if header[4:6] != b"\x02\x01":
            raise self._refusal("unsupported architecture: not 64-bit little-endian")
        self.machine = MACHINES[machine]
        table = self.slice(segments_at, segments * _SEGMENT.size, "the segment table")
        self.segments = [Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]
        self.loads = [each for each in self.segments if each.type == PT_LOAD]

    def slice(self, offset: int, size: int, what: str) -> bytes:
        """Return bytes of the file, which must be there. ``what`` names them."""
        self._require(offset, size, what)
        return self.image[offset : offset + size]

    def _require(self, offset: int, size: int, what: str) -> None:
        if size and offset + size > len(self.image):
            raise self._damage(
                f"the file is truncated or damaged: {what} ends at byte "
                f"{offset + size}, but the file has {len(self.image)}"
            )

    def check_whole(self) -> None:
        """Raise ``InputError`` unless every segment and section is in the file."""
        for section in self.sections:
            if section.type != SHT_NOBITS:
                self._require(section.offset, section.size, f"section {section.name}")
        for segment in self.loads:
            self._require(segment.offset, segment.file_size, "a segment")

    @cached_property
    def sections(self) -> list[Section]:
        if not self._sections_at:
            return []
        what = "the section table"
        first = _SECTION.unpack(self.slice(self._sections_at, _SECTION.size, what))
        # Counts that do not fit the header are kept in the first section.
        count = self._section_count or first[5]
        names_at = first[6] if self._names_at == 0xFFFF else self._names_at
        table = self.slice(self._sections_at, count * _SECTION.size, what)
        rows = list(_SECTION.iter_unpack(table))
        if names_at >= count:
            raise self._damage("the file is damaged: its sections have no names")
        names = self.slice(rows[names_at][4], rows[names_at][5], "the section names")
        return [Section(string_at(names, row[0]), *row[1:]) for row in rows]

    def section(self, name: str) -> Section | None:
        """Return the section of that name, if the file holds its contents."""
        present = (each for each in self.sections if each.type != SHT_NOBITS)
        return next((each for each in present if each.name == name), None)

    def contents(self, section: Section) -> bytes:
        return self.slice(section.offset, section.size, f"section {section.name}")

    def read(self, address: int, size: int) -> bytes:
        """Return the bytes at an address: fewer, or none, where the segment ends."""
        for load in self.loads:
            skipped = address - load.address
            if 0 <= skipped < load.file_size:
                start = load.offset + skipped
                return self.image[start : start + min(size, load.file_size - skipped)]
        return b""

    def address_of_offset(self, offset: int) -> int | None:
        """Return the link-time address at which a byte of the file is loaded."""
        for load in self.loads:
            if 0 <= offset - load.offset < load.file_size:
                return load.address + offset - load.offset
        return None

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Yield the owner, type and contents of each note."""
        areas = [
            (each.offset, each.file_size, each.alignment)
            for each in self.segments
            if each.type == PT_NOTE
        ]
        # A debug file's segments describe the file that it was split from.
        if self.type != ET_CORE and 0 < self._sections_at < len(self.image):
            areas = [
                (each.offset, each.size, each.alignment)
                for each in self.sections
                if each.type == SHT_NOTE
            ]
        for offset, size, alignment in areas:
            yield from _notes(self.image[offset : offset + size], alignment)

    @cached_property
    def build_id(self) -> str | None:
        """The linker's hash of the file, in hexadecimal."""
        for owner, kind, contents in self.notes():
            if (owner, kind) == (b"GNU", _NT_GNU_BUILD_ID):
                return contents.hex()
        return None

    @property
    def has_dwarf(self) -> bool:
        """Whether this very file, rather than a separate one, holds DWARF."""
        return bool(self.section(".debug_info") or self.section(".zdebug_info"))

    @cached_property
    def debug_file(self) -> ElfFile | None:
        """The file that holds the DWARF: this one, a separate one, or none."""
        if self.has_dwarf:
            return self
        return find_debug_file(self)

    @cached_property
    def elf_handle(self) -> int:
        """libelf's ``Elf *``, valid until ``close``."""
        begin = libdw.declare("elf_begin", c_void_p, c_int, c_int, c_void_p)
        handle: int | None = begin(self.descriptor, _ELF_C_READ_MMAP_PRIVATE, None)
        if not handle:
            raise self._damage("the file is damaged: libelf cannot read it")
        return handle

    @cached_property
    def dwarf_handle(self) -> int | None:
        """libdw's ``Dwarf *`` for the debug file, valid until ``close``.

        Asking for it inflates any compressed debug sections.
        """
        if self.debug_file is None:
            return None
        handle = self.debug_file._begin_dwarf()
        if handle and self.debug_file.section(".gnu_debugaltlink"):
            self._shared_file = find_shared_file(self.debug_file, self.root)
            self._shared_handle = self._shared_file and self._shared_file._begin_dwarf()
            self.lacks_shared_dwarf = not self._shared_handle
            # Left to itself, libdw would take a file of any build.
            choose = libdw.declare("dwarf_setalt", None, c_void_p, c_void_p)
            choose(handle, self._shared_handle or _NO_SHARED_DWARF)
        return handle

    def _begin_dwarf(self) -> int | None:
        begin = libdw.declare("dwarf_begin_elf", c_void_p, c_void_p, c_int, c_void_p)
        handle: int | None = begin(self.elf_handle, _DWARF_C_READ, None)
        return handle

    @property
    def closed(self) -> bool:
        return self.descriptor < 0

    def close(self) -> None:
        opened = vars(self)
        for name in "dwarf_handle", "_shared_handle", "elf_handle":
            end = "elf_end" if name == "elf_handle" else "dwarf_end"
            if handle := opened.pop(name, None):
                libdw.declare(end, c_int, c_void_p)(handle)
        for name in "debug_file", "_shared_file":
            if (other := opened.pop(name, None)) not in (None, self):
                other.close()
        if "image" in opened:
            self.image.close()
        if not self.closed:
            os.close(self.descriptor)
            self.descriptor = -1

    def __enter__(self) -> ElfFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def string_at(table: bytes, offset: int) -> str:
    """Return an entry of a table of NUL-terminated strings."""
    end = max(table.find(0, offset), offset)
    return table[offset:end].decode(errors="replace")


def _notes(area: bytes, alignment: int) -> Iterator[tuple[bytes, int, bytes]]:
    mask = 7 if alignment == 8 else 3
    at = 0
    while at + 12 <= len(area):
        owner_size, size, kind = struct.unpack_from("<III", area, at)
        start = (at + 12 + owner_size + mask) & ~mask
        owner = area[at + 12 : at + 12 + owner_size].rstrip(b"\0")
        yield owner, kind, area[start : start + size]
        at = (start + size + mask) & ~mask
