"""A core file, from the kernel or from gcore: its threads, mappings and memory."""

import os
import struct
from contextlib import suppress
from typing import NamedTuple

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import (
    DELETED,
    PAGE,
    VDSO,
    AddressSpace,
    Mapping,
    Modules,
)
from rankscope.binary.elf import ET_CORE, ElfFile
from rankscope.errors import InputError
from rankscope.files import StrPath

_NT_PRSTATUS, _NT_PRPSINFO, _NT_AUXV, _NT_FILE = 1, 3, 6, 0x46494C45
_AT_ENTRY, _AT_RANDOM, _AT_SYSINFO_EHDR = 9, 25, 33
_STATUS = struct.Struct(f"<12xh18xi76x{8 * abi.PTRACE_WORDS}s")  # elf_prstatus
_PROCESS = struct.Struct("<24xi")  # elf_prpsinfo
_LARGEST_ENVIRONMENT = 8 << 20


class CoreThread(NamedTuple):
    signal: int
    tid: int
    registers: bytes


class Core(AddressSpace):
    """Use it as a context manager. ``executable`` is where the program now is."""

    def __init__(
        self, path: StrPath, modules: Modules, executable: StrPath | None = None
    ) -> None:
        super().__init__(modules)
        self.path = os.fspath(path)
        self.threads: list[CoreThread] = []
        self.pid = 0
        self._given = executable and os.fspath(executable)
        self._auxiliary: dict[int, int] = {}
        try:
            self._elf = ElfFile(path)
        except InputError as error:
            cause = error.cause.replace("the binary", "the core file")
            raise InputError(cause, "Give a core file.", self.path) from None
        try:
            self._read_notes()
        except BaseException:
            self._elf.close()
            raise

    def _read_notes(self) -> None:
        if self._elf.type != ET_CORE or self._elf.machine != abi.MACHINE:
            cause = "not a core file of an x86-64 process"
            raise InputError(cause, "Give the program with --exe instead.", self.path)
        files: list[Mapping] = []
        with suppress(struct.error):  # What precedes the damage still counts.
            for owner, kind, contents in self._elf.notes():
                if (owner, kind) == (b"CORE", _NT_PRSTATUS):
                    self.threads.append(CoreThread(*_STATUS.unpack_from(contents)))
                elif (owner, kind) == (b"CORE", _NT_PRPSINFO):
                    [self.pid] = _PROCESS.unpack_from(contents)
                elif (owner, kind) == (b"CORE", _NT_AUXV):
                    self._auxiliary = dict(struct.iter_unpack("<QQ", contents))
                elif (owner, kind) == (b"CORE", _NT_FILE):
                    files = _mapped_files(contents)
        if not (self.threads and files):
            cause = (
                "the core file is truncated or damaged: it lists no threads or files"
            )
            raise InputError(
                cause, "Dump it again with 'ulimit -c unlimited'.", self.path
            )
        vdso = self._auxiliary.get(_AT_SYSINFO_EHDR)
        for load in self._elf.loads:
            if load.address == vdso:
                files.append(
                    Mapping(load.address, load.address + load.file_size, 0, VDSO)
                )
        # Two builds of one path must not share a module. First pages tell them apart.
        firsts = {x.path: self.read(x.start, PAGE) for x in files if not x.offset}
        self._mappings = sorted(x._replace(identity=firsts.get(x.path)) for x in files)

    @property
    def signal(self) -> int:
        """The signal that ended the process, or that held it for gcore."""
        return self.threads[0].signal

    @property
    def is_truncated(self) -> bool:
        size = len(self._elf.image)
        return any(
            x.file_size and x.offset + x.file_size > size for x in self._elf.loads
        )

    @property
    def executable(self) -> str:
        mapping = self.mapping_at(self._auxiliary.get(_AT_ENTRY, 0))
        return self._given or (mapping.path.removesuffix(DELETED) if mapping else "")

    def initial_strings(self) -> bytes:
        """Return the top of the first stack, where the arguments and variables are."""
        return self._elf.read(self._auxiliary.get(_AT_RANDOM, 0), _LARGEST_ENVIRONMENT)

    def read(self, address: int, size: int) -> bytes:
        return self._elf.read(address, size)

    def read_anywhere(self, address: int, size: int) -> bytes:
        """Read also constants, which a core leaves to the files that hold them."""
        data = self.read(address, size)
        found = None if data else self.locate(address)
        if found and (elf := found[0].elf):
            constant = (x for x in elf.loads if not x.flags & 2)
            if any(0 <= found[1] - x.address < x.file_size for x in constant):
                return elf.read(found[1], size)
        return data

    def open(self, mapping: Mapping) -> ElfFile | None:
        if mapping.path == VDSO:
            return self.image_in_memory(mapping)
        path = mapping.path.removesuffix(DELETED)
        program = self.mapping_at(self._auxiliary.get(_AT_ENTRY, 0))
        if self._given and program and program.path == mapping.path:
            path = self._given
        first_page = self.first_page(mapping)
        with suppress(InputError):
            elf = ElfFile(path)
            if first_page:
                if _headers(first_page) == _headers(
                    elf.image[:PAGE].ljust(PAGE, b"\0")
                ):
                    return elf
            elif not mapping.path.endswith(DELETED):
                return elf
            elf.close()
        return None

    def __enter__(self) -> Core:
        return self

    def __exit__(self, *_: object) -> None:
        self._elf.close()


def _headers(page: bytes) -> bytes:
    """Return a first page less its section table's place, which stripping moves."""
    return page[:0x28] + page[0x40:]


def _mapped_files(note: bytes) -> list[Mapping]:
    count, page_size = struct.unpack_from("<QQ", note)
    table, names = note[16 : 16 + 24 * count], note[16 + 24 * count :].split(b"\0")
    return [
        Mapping(start, end, pages * page_size, os.fsdecode(name))
        for (start, end, pages), name in zip(
            struct.iter_unpack("<QQQ", table), names, strict=False
        )
    ]
