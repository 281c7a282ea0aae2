"""The mappings and memory of a running process."""

import ctypes
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rankscope.binary.address_space import (
    DELETED,
    PAGE,
    VDSO,
    AddressSpace,
    Mapping,
    Modules,
)
from rankscope.binary.elf import ElfFile
from rankscope.errors import InputError
from rankscope.live import procfs
from rankscope.live.ptrace import Reader

# Linux 6.11 looks one address up, where listing all costs half a millisecond a rank.
_PROCMAP_QUERY = 0xC0686611
_QUERY = struct.Struct("<3Q2Q16x2Q2II4xQ8x")
_Path = ctypes.c_char * (4096 + len(DELETED))


class ProcessSpace(AddressSpace):
    """Mappings are read when first needed, and are then taken not to change."""

    def __init__(self, pid: int, modules: Modules) -> None:
        super().__init__(modules)
        self.pid = pid
        self._reader = Reader()
        self._listed = False
        self._queried: list[Mapping] = []
        self._maps = -1

    @contextmanager
    def querying(self) -> Iterator[None]:
        """Keep the mappings open for a run of look-ups, which halves their cost."""
        with suppress(OSError):
            self._maps = os.open(f"/proc/{self.pid}/maps", os.O_RDONLY)
        try:
            yield
        finally:
            if self._maps >= 0:
                os.close(self._maps)
            self._maps = -1

    def read(self, address: int, size: int) -> bytes:
        return self._reader.read(self.pid, address, size)

    def mappings(self) -> list[Mapping]:
        if not self._listed:
            self._listed = True
            self._mappings = list(_listed(procfs.read(f"/proc/{self.pid}/maps")))
        return self._mappings

    def add(self, mapping: Mapping) -> bool:
        self.mappings()
        return super().add(mapping)

    def mapping_at(self, address: int) -> Mapping | None:
        if not self._listed:
            for mapping in self._queried:
                if mapping.start <= address < mapping.end:
                    return mapping
            try:
                found = _queried(self._maps, address)
            except OSError, ValueError:  # an older kernel, or no run of look-ups
                return super().mapping_at(address)
            self._queried += [found] if found else []
            return found
        return super().mapping_at(address)

    def open(self, mapping: Mapping) -> ElfFile | None:
        path, folder = mapping.path.removesuffix(DELETED), f"/proc/{self.pid}"
        # Only the first is sure to be the mapped file, but it takes root to open it.
        sources = [f"{folder}/map_files/{mapping.start:x}-{mapping.end:x}"]
        if procfs.link(f"{folder}/exe") == mapping.path:
            sources.append(f"{folder}/exe")
        for source in [*sources, f"{folder}/root{path}", path] * (path != VDSO):
            with suppress(InputError):
                elf = ElfFile(path, source, f"{folder}/root")
                if source in sources or self._is_mapped(elf, mapping):
                    return elf
                elf.close()
        return self.image_in_memory(mapping)

    def _is_mapped(self, elf: ElfFile, mapping: Mapping) -> bool:
        status = os.fstat(elf.descriptor)
        if mapping.identity == (status.st_dev, status.st_ino):
            return True
        # Overlays and btrfs give other device numbers to stat than to the mappings.
        vouched = elf.build_id or not mapping.path.endswith(DELETED)
        return bool(vouched) and self.first_page(mapping).startswith(elf.image[:PAGE])


def _is_file(path: str) -> bool:
    return path.startswith("/") or path == VDSO


def _listed(maps: bytes) -> Iterator[Mapping]:
    for line in os.fsdecode(maps).split("\n"):
        fields = line.split(None, 5)
        if len(fields) == 6 and _is_file(fields[5]):
            span, _, offset, device, inode, path = fields
            start, end = (int(bound, 16) for bound in span.split("-"))
            major, minor = (int(part, 16) for part in device.split(":"))
            identity = os.makedev(major, minor), int(inode)
            path = path.replace("\\012", "\n")
            yield Mapping(start, end, int(offset, 16), path, identity)


def _queried(maps: int, address: int) -> Mapping | None:
    name = _Path()
    where = len(name), ctypes.addressof(name)
    question = _QUERY.pack(_QUERY.size, 0, address, 0, 0, 0, 0, 0, 0, *where)
    try:
        answer = fcntl.ioctl(maps, _PROCMAP_QUERY, question)
    except FileNotFoundError:
        return None
    start, end, offset, inode, major, minor = _QUERY.unpack(answer)[3:9]
    path, identity = os.fsdecode(name.value), (os.makedev(major, minor), inode)
    return Mapping(start, end, offset, path, identity) if _is_file(path) else None
