"""What it takes to read the communicators and requests inside an MPI library.

Their layouts are private, and change. So each reading is checked against what is known
already, such as the rank's own place in a communicator, and is dropped if it fails.
"""

import struct
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from rankscope.binary.address_space import AddressSpace
from rankscope.ranks import RankSet
from rankscope.waitfor import WORLD, Communicator

NOBODY = -2  # MPI_PROC_NULL, in whichever way a library writes it


class Request(NamedTuple):
    role: Literal["send", "receive", "collective", "other"]
    """``other`` may need no rank at all, as in I/O."""
    state: Literal["pending", "matched", "complete"] = "pending"
    communicator: Communicator | None = None
    peer: int | None = None
    """Within the communicator, as the program gave it."""
    tag: int | None = None


class Library(Protocol):
    """One rank's MPI. A method gives ``None`` for what it cannot establish."""

    HANDLE_SIZE: int
    SPECIAL_PEERS: dict[int, int]

    def communicator(self, handle: int) -> Communicator | None: ...

    def fortran_communicator(self, handle: int) -> Communicator | None: ...

    def type_size(self, handle: int) -> int | None: ...

    def request(self, handle: int) -> Request | None: ...

    def request_at(self, address: int) -> Request | None:
        """Return the request of a blocking call, if this is the address of one."""


class Memory:
    """The memory of a rank, in which what cannot be read is zero."""

    def __init__(self, space: AddressSpace, rank: int, size: int) -> None:
        self.space = space
        self.rank = rank
        self.world = Communicator(WORLD, range(size))

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        size = struct.calcsize(f"={layout}")
        data = self.space.read(address, size) if 0 < address < 1 << 56 else b""
        return struct.unpack(f"={layout}", data.ljust(size, b"\0"))

    def word(self, address: int) -> int:
        return self.unpack("Q", address)[0]

    def integer(self, address: int) -> int:
        return self.unpack("i", address)[0]

    def text(self, address: int) -> bytes:
        return bytes(self.unpack("48B", address)).partition(b"\0")[0]

    def is_group(self, size: int, own_rank: int) -> bool:
        return 0 <= own_rank < size <= len(self.world.members)

    def communicator(
        self, context: int, members: Sequence[int], own_rank: int
    ) -> Communicator | None:
        """Name a communicator as all its members will, if it is a sound one."""
        if not (
            self.is_group(len(members), own_rank)
            and members[own_rank] == self.rank
            and len(set(members)) == len(members)
            and all(member in self.world.members for member in members)
        ):
            return None
        # The parts of a split share their context, and differ in their members.
        name = f"communicator {context} of {RankSet(members).phrase()}"
        return Communicator(name, members)
