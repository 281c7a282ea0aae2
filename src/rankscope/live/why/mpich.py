"""Read the communicators of MPICH's ch4 device, and the receives that it gives to UCX.

A handle is no address, but each object starts with its own handle. So an object is
sought in the library's static pools, and then among the pointers on the stack.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from rankscope.binary.elf import ElfFile
from rankscope.live.why.objects import NOBODY, Memory, Request
from rankscope.waitfor import ANY, Communicator

_WORLD, _FIRST_POOLED, _REQUEST_NULL = 0x44000000, 0x84000000, 0x2C000000
_BUILT_IN = 1  # in the top two bits of a handle
_POOL_SIZE = 64
_LARGEST_OBJECT = 2048


class _Layout(NamedTuple):
    """Where a communicator has its fields, and what differs in a request."""

    context: int
    rank: int
    size: int
    name: int
    group: int | None
    request_communicator: int
    collective_kind: int


_LAYOUTS = (
    _Layout(64, 72, 88, 116, None, 40, 10),  # MPICH 4.0
    _Layout(12, 20, 24, 200, 32, 32, 11),  # MPICH 5.0
)

# MPIDI_rank_map_t: mode, job, size, offset, stride, block, and a table. After it comes
# the map of an intercommunicator's other side, whose mode is "none" in any other.
_RANK_MAP = struct.Struct("=6i8xQi")
_NO_MAP = 11
_DIRECT, _OFFSET, _STRIDE, _BLOCKS, _TABLE = range(5)  # two modes each

_KIND, _COUNTER_ADDRESS, _COUNTER = 8, 16, 24  # of a request
_SEND, _RECEIVE = 1, 2  # its kinds
_PERSISTENT_KINDS = (3, 4)
_INDEPENDENT_KINDS = range(9, 32)
_UCX_REQUEST, _UCX_SIZE = 176, 320
# UCX keeps a receive's tag, source and context, and then the mask to match them with.
_UCX_ENVELOPE = struct.Struct("=I2HI2H")
_UCX_TAG_MASKS = {0x9FFFFFFF: False, 0x80000000: True}  # whether any tag will do


class Mpich:
    HANDLE_SIZE = 4
    SPECIAL_PEERS = {-2: ANY, -1: NOBODY}  # noqa: RUF012

    def __init__(self, memory: Memory, elf: ElfFile, bias: int, stack: bytes) -> None:
        self._memory = memory
        bss = max(elf.loads, key=lambda load: load.memory_size - load.file_size)
        self._start, self._size = bias + bss.address, bss.memory_size
        self._stack = stack
        self.communicator = self.fortran_communicator = cache(self._communicator)
        self._with_context = cache(self._find_context)

    @cached_property
    def _pools(self) -> bytes:
        return self._memory.space.read(self._start, self._size)

    def _candidates(self, handle: int) -> Iterator[int]:
        """Yield the addresses at which memory starts with a handle."""
        start = struct.pack("=I", handle)
        for match in re.finditer(re.escape(start), self._pools):
            if (self._start + match.start()) % 8 == 0:
                yield self._start + match.start()
        yield from self._pointed_at.get(handle, ())

    @cached_property
    def _pointed_at(self) -> dict[int, list[int]]:
        """The pointers on the stack, by what their memory starts with."""
        pointers = defaultdict(list)
        for (word,) in set(struct.iter_unpack("=Q", self._stack)):
            if word % 8 == 0:
                pointers[self._memory.unpack("I", word)[0]].append(word)
        return pointers

    @cached_property
    def _layout(self) -> _Layout | None:
        """The layout by which the world's object says what we know of the world."""
        memory = self._memory
        for address in self._candidates(_WORLD):
            for layout in _LAYOUTS:
                if (
                    memory.text(address + layout.name) == b"MPI_COMM_WORLD"
                    and memory.integer(address + layout.rank) == memory.rank
                    and memory.integer(address + layout.size)
                    == len(memory.world.members)
                ):
                    return layout
        return None

    def _communicator(self, handle: int) -> Communicator | None:
        if handle == _WORLD:
            return self._memory.world
        found = (self._communicator_at(each) for each in self._candidates(handle))
        return next(filter(None, found), None)

    def _communicator_at(self, address: int) -> Communicator | None:
        memory, layout = self._memory, self._layout
        if layout is None or memory.integer(address + 4) <= 0:  # It has been freed.
            return None
        rank, size = (memory.integer(address + at) for at in (layout.rank, layout.size))
        if not memory.is_group(size, rank):
            return None
        if layout.group is None:
            members = self._mapped(address, size)
        else:
            members = self._grouped(address + layout.group, size)
        context = memory.unpack("H", address + layout.context)[0]
        return memory.communicator(context, members, rank)

    def _mapped(self, communicator: int, size: int) -> Sequence[int]:
        data = self._memory.space.read(communicator, _LARGEST_OBJECT // 2)
        for at in range(0, len(data) - _RANK_MAP.size, 8):
            mode, job, count, first, stride, block, table, other = (
                _RANK_MAP.unpack_from(data, at)
            )
            if (job, count, other) != (0, size, _NO_MAP):
                continue
            if mode // 2 in (_DIRECT, _OFFSET):
                return (
                    range(first, first + size) if mode // 2 == _OFFSET else range(size)
                )
            if mode // 2 in (_STRIDE, _BLOCKS) and block > 0:
                return [first + x // block * stride + x % block for x in range(size)]
            if mode // 2 == _TABLE:
                return self._memory.unpack(f"{size}i", table)
        return ()

    def _grouped(self, field: int, size: int) -> Sequence[int]:
        group, remote_group = self._memory.unpack("2Q", field)
        count, has_table, first, stride = self._memory.unpack("8xi4x?7x2q", group)
        if remote_group or count != size:
            return ()
        if has_table:
            return self._memory.unpack(f"{size}q", first)
        return [first + index * stride for index in range(size)]

    def type_size(self, handle: int) -> int | None:
        """The handle of a predefined type holds its size."""
        return handle >> 8 & 0xFF if handle >> 30 == _BUILT_IN else None

    def request_at(self, address: int) -> Request | None:
        return None

    def request(self, handle: int) -> Request | None:
        memory = self._memory
        if handle == _REQUEST_NULL or handle >> 30 == _BUILT_IN:
            return Request("other", "complete")
        for address in self._candidates(handle):
            if memory.integer(address + _KIND) in _PERSISTENT_KINDS:
                # Once started, it shares the counter of the request that does the work.
                address = memory.word(address + _COUNTER_ADDRESS) - _COUNTER
            if memory.word(address + _COUNTER_ADDRESS) == address + _COUNTER:
                return self._request_in(address)
        return None

    def _request_in(self, address: int) -> Request | None:
        memory = self._memory
        kind = memory.integer(address + _KIND)
        if memory.integer(address + _COUNTER) == 0:
            return Request("other", "complete")
        communicator = self._communicator_of(address)
        if kind == _SEND:
            return Request("send", "pending", communicator)
        if kind == _RECEIVE:
            return self._ucx_receive(address) or Request(
                "receive", "pending", communicator
            )
        if communicator and self._layout and kind == self._layout.collective_kind:
            return Request("collective", "pending", communicator)
        return Request("other") if kind in _INDEPENDENT_KINDS else None

    def _communicator_of(self, request: int) -> Communicator | None:
        memory, layout = self._memory, self._layout
        address = memory.word(request + layout.request_communicator) if layout else 0
        is_world = memory.integer(address) == _WORLD
        return memory.world if is_world else self._communicator_at(address)

    def _ucx_receive(self, request: int) -> Request | None:
        """UCX's own request ends where MPICH's pointer to it leads, and points back."""
        end = self._memory.word(request + _UCX_REQUEST)
        data = (
            self._memory.space.read(end - _UCX_SIZE, _UCX_SIZE)
            if end > _UCX_SIZE
            else b""
        )
        start = data.rfind(struct.pack("=Q", request))
        for at in range(start, len(data) - _UCX_ENVELOPE.size, 8) if start >= 0 else ():
            tag, peer, context, *masks = _UCX_ENVELOPE.unpack_from(data, at)
            if masks[0] in _UCX_TAG_MASKS and masks[1:] in ([0, 0xFFFF], [0xFFFF] * 2):
                tag = ANY if _UCX_TAG_MASKS[masks[0]] else tag
                peer = peer if masks[1] else -2
                return Request(
                    "receive", "pending", self._with_context(context), peer, tag
                )
        return None

    def _find_context(self, context: int) -> Communicator | None:
        if context == 0:
            return self._memory.world
        pooled = map(
            self.communicator, range(_FIRST_POOLED, _FIRST_POOLED + _POOL_SIZE)
        )
        name = f"communicator {context} "
        return next((x for x in pooled if x and x.name.startswith(name)), None)
