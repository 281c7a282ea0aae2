"""Read Open MPI's communicators, and the requests of its ob1 layer, without types.

Each of its objects starts with a pointer to a class, which has its name and its size.
That says for certain what an address holds, and fields are found by what they point to.
"""

from functools import cache

from rankscope.live.why.objects import NOBODY, Memory, Request
from rankscope.waitfor import ANY, Communicator

# Offsets that Open MPI 4 and 5 share.
_CLASS_SIZE = 56
_GROUP_COUNT, _GROUP_PROCESSES = 16, 32
_PROCESS_NAME = 40
_TYPE_SIZE = 24
_STATUS_TAG, _COMPLETE, _STATE = 68, 88, 96
_ACTIVE, _COMPLETED = 2, 1
_LARGEST_OBJECT = 1024
# How far the group lies beyond the context id, the rank and the flags, in each release.
_BEFORE_GROUP = (24, 48)
_IN_USE = 0x1000  # OMPI_COMM_PML_ADDED
_SEND, _RECEIVE = b"mca_pml_ob1_send_request_t", b"mca_pml_ob1_recv_request_t"
_COLLECTIVE = b"ompi_coll_libnbc_request_t"
_OTHER_MESSAGES = (b"mca_pml_", b"ompi_coll_", b"NBC_")


class OpenMpi:
    HANDLE_SIZE = 8
    SPECIAL_PEERS = {-1: ANY, -2: NOBODY}  # noqa: RUF012

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.communicator = cache(self._communicator)
        self._class_of = cache(lambda at: memory.text(memory.word(memory.word(at))))

    def _find_field(self, address: int, kind: bytes) -> int | None:
        """Return where an object has its first pointer to an object of some class."""
        size = self._memory.word(self._memory.word(address) + _CLASS_SIZE)
        words = self._memory.unpack(f"{min(size, _LARGEST_OBJECT) // 8}Q", address)
        found = (
            i for i, word in enumerate(words) if word and self._class_of(word) == kind
        )
        index = next(found, None)
        return None if index is None else address + 8 * index

    def _name_of(self, process: int) -> tuple[int, int]:
        """Return a process's job and world rank. One not met yet has no object."""
        if process & 1:
            return (process & 0xFFFF0000 | process >> 1 & 0x7FFF), process >> 32
        job, rank = self._memory.unpack("2I", process + _PROCESS_NAME)
        return job, rank

    def _communicator(self, handle: int) -> Communicator | None:
        memory = self._memory
        if self._class_of(handle) != b"ompi_communicator_t":
            return None
        field = self._find_field(handle, b"ompi_group_t")
        if field is None:
            return None
        group, remote_group = memory.unpack("2Q", field)
        count, own_rank = memory.unpack("2i", group + _GROUP_COUNT)
        if group != remote_group or not memory.is_group(count, own_rank):
            return None
        for distance in _BEFORE_GROUP:
            context, rank, flags = memory.unpack("3i", field - distance)
            if rank == own_rank and flags > 0 and flags & _IN_USE:
                break
        else:
            return None
        if context == 0 and count == len(memory.world.members):
            return memory.world
        processes = memory.unpack(f"{count}Q", memory.word(group + _GROUP_PROCESSES))
        jobs, members = zip(*map(self._name_of, processes), strict=True)
        return (
            memory.communicator(context, members, own_rank)
            if len(set(jobs)) == 1
            else None
        )

    def fortran_communicator(self, handle: int) -> Communicator | None:
        return self._memory.world if handle == 0 else None

    def type_size(self, handle: int) -> int | None:
        is_type = self._class_of(handle) in (b"ompi_datatype_t", b"opal_datatype_t")
        return self._memory.word(handle + _TYPE_SIZE) if is_type else None

    def request(self, handle: int) -> Request | None:
        memory, kind = self._memory, self._class_of(handle)
        if b"request" not in kind:
            return None
        if memory.word(handle + _COMPLETE) == _COMPLETED:
            return Request("other", "complete")
        if kind in (_SEND, _RECEIVE):
            return self._message(handle, kind == _SEND)
        if kind == _COLLECTIVE and (communicator := self._communicator_of(handle)):
            return Request("collective", "pending", communicator)
        return None if kind.startswith(_OTHER_MESSAGES) else Request("other")

    def _communicator_of(self, request: int) -> Communicator | None:
        field = self._find_field(request, b"ompi_communicator_t")
        return self.communicator(self._memory.word(field)) if field else None

    def request_at(self, address: int) -> Request | None:
        is_active = self._memory.integer(address + _STATE) == _ACTIVE
        is_message = is_active and self._class_of(address) in (_SEND, _RECEIVE)
        return self.request(address) if is_message else None

    def _message(self, request: int, is_send: bool) -> Request:
        memory = self._memory
        found = Request("send" if is_send else "receive")
        if not is_send and memory.integer(request + _STATUS_TAG) != ANY:
            found = found._replace(state="matched")
        if not (communicator := self._communicator_of(request)):
            return found
        # The peer and the tag come just before the peer's process, which checks them.
        found = found._replace(communicator=communicator)
        if field := self._find_field(request, b"ompi_proc_t"):
            peer, tag, process = memory.unpack("2iQ", field - 8)
            if peer == ANY or (
                0 <= peer < len(communicator.members)
                and communicator.members[peer] == self._name_of(process)[1]
            ):
                return found._replace(peer=peer, tag=tag)
        return found
