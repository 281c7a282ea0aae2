"""The mappings of a process as they were when a sample was taken.

Samples are read a moment later, when the process may have unloaded a library, or gone.
So its mappings come from the kernel's records, in their order, and not from ``/proc``.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from rankscope.binary.address_space import (
    DELETED,
    VDSO,
    AddressSpace,
    Mapping,
    Modules,
)
from rankscope.binary.elf import ElfFile
from rankscope.errors import InputError
from rankscope.live.process_space import ProcessSpace

_ANONYMOUS = "//anon"


class SampledSpace(AddressSpace):
    def __init__(self, pid: int, modules: Modules, mappings: Iterable[Mapping]) -> None:
        super().__init__(modules, mappings)
        self.pid = pid

    @cached_property
    def _memory(self) -> ProcessSpace:
        return ProcessSpace(self.pid, self.modules)

    def read(self, address: int, size: int) -> bytes:
        return self._memory.read(address, size)

    def update(self, mapping: Mapping) -> bool:
        """Take note of a mapping, and return whether it is news."""
        if mapping.path == _ANONYMOUS:
            mapping = mapping._replace(path="[anonymous]")
        if self.mapping_at(mapping.start) == mapping:
            return False
        self.add(mapping)
        return True

    def open(self, mapping: Mapping) -> ElfFile | None:
        if mapping.path == VDSO:  # Ours is the same, and we have not exited.
            own = ProcessSpace(os.getpid(), self.modules)
            return next((own.open(x) for x in own.mappings() if x.path == VDSO), None)
        if not os.path.isabs(mapping.path):
            return None
        if elf := _if_still_there(mapping):
            return elf
        now = ProcessSpace(self.pid, self.modules)
        same = (each for each in now.mappings() if each.identity == mapping.identity)
        return next(map(now.open, same), None)


def _if_still_there(mapping: Mapping) -> ElfFile | None:
    assert isinstance(mapping.identity, tuple)
    with suppress(InputError):
        elf = ElfFile(mapping.path.removesuffix(DELETED))
        # Overlays and btrfs give other device numbers to stat than to the mappings.
        if os.fstat(elf.descriptor).st_ino == mapping.identity[1]:
            return elf
        elf.close()
    return None
