"""Work out what a blocked thread waits for, in a job for which nothing was prepared.

The call's arguments come from the instructions around it, or else from DWARF. Handles
are then looked up in the MPI library. A peer counts only in a known communicator.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.arguments import Arguments, CallChain, Code
from rankscope.binary.effects_x86_64 import DWARF_ARGUMENTS
from rankscope.binary.expressions import UnknownValueError
from rankscope.binary.terms import WORD, signed, unsigned
from rankscope.binary.variables import ScopeMachine, VariableReader
from rankscope.errors import InputError
from rankscope.live.mpi_calls import MpiCall
from rankscope.live.snapshot import ThreadSnapshot
from rankscope.live.why.calls import known_calls, waits_for_ranks
from rankscope.live.why.mpich import Mpich
from rankscope.live.why.objects import NOBODY, Library, Memory, Request
from rankscope.live.why.openmpi import OpenMpi
from rankscope.record.calls import Call
from rankscope.waitfor import ANY, Communicator, Operation, Wait

_MOST_REQUESTS = 256  # Any beyond these count as unknown.
_BINDING_FRAMES = 4  # Fortran's bindings reach C's within these
_INTEGER = 4
_SHORT = 1 << 20

type _Side = Literal["send", "receive"]
_SIDES: dict[_Side, str] = {"send": "destination", "receive": "source"}


class BlockedCall:
    """One thread's call into MPI."""

    def __init__(
        self,
        code: Code,
        memory: Memory,
        thread: ThreadSnapshot,
        call: MpiCall,
        name: str,
    ) -> None:
        self._memory, self._thread, self._name = memory, thread, name
        self._outermost = call.frame
        self._chain = CallChain(code, memory.space, thread.frames, thread.read)
        signature = known_calls().get(name, Call(name, ""))
        self._family, self._roles = signature.family, signature.parameters.split()
        self._library = self._find_library()
        self._c: Arguments | None = None
        self._fortran: Arguments | None = None
        self._c_caller = call.frame + 1
        for caller in range(call.frame + 1, max(call.frame - _BINDING_FRAMES, 0), -1):
            self._c = self._chain.arguments(caller, self._is_c)
            if self._c:
                self._c_caller = caller
                break
            self._fortran = self._fortran or self._chain.arguments(
                caller, self._is_fortran
            )

    def _is_c(self, symbol: str) -> bool:
        return symbol.removeprefix("P").removesuffix("_c") == self._name

    def _is_fortran(self, symbol: str) -> bool:
        """mpi_f08 is left out: some of its calls take descriptors."""
        return symbol.removeprefix("p") == f"{self._name.lower()}_"

    def _find_library(self) -> Library | None:
        frames = self._thread.frames[: self._outermost + 1]
        for site in (frame.site for frame in reversed(frames)):
            symboliser = site.module.symboliser if site.module else None
            if symboliser and symboliser.symbols.mentions("ompi_mpi_comm_world"):
                return OpenMpi(self._memory)
            if symboliser and symboliser.symbols.find("MPII_Comm_get_attr"):
                top = frames[0].register(abi.STACK_POINTER) or 0
                stack = self._thread.read(top, max((frames[-1].cfa or 0) - top, 0))
                stack += b"".join(
                    (frame.register(number) or 0).to_bytes(WORD, "little")
                    for frame in frames
                    for number in abi.PRESERVED
                )
                bias = site.address - site.link_address
                return Mpich(self._memory, symboliser.elf, bias, stack)
        return None

    def _from_c(self, role: str, size: int) -> int | None:
        index = self._roles.index(role)
        value = self._c.get(index, size) if self._c else None
        if value is None and index < len(DWARF_ARGUMENTS):
            frames, read = self._thread.frames, self._thread.read
            with suppress(UnknownValueError, InputError, IndexError):
                caller = ScopeMachine(
                    VariableReader(), frames, self._outermost + 1, read
                )
                callee, passed = caller.passed(DWARF_ARGUMENTS[index])
                return unsigned(passed, size) if self._is_c(callee) else None
        return value

    def _from_fortran(self, role: str) -> int | None:
        address = self._fortran and self._fortran.get(self._roles.index(role))
        data = self._thread.read(address, _INTEGER) if address else b""
        return int.from_bytes(data, "little") if len(data) == _INTEGER else None

    def _integer(self, role: str) -> int | None:
        value = self._from_c(role, _INTEGER)
        value = self._from_fortran(role) if value is None else value
        return None if value is None else signed(value, _INTEGER)

    def _communicator(self) -> Communicator | None:
        if self._library is None or "comm" not in self._roles:
            return None
        if (handle := self._from_c("comm", self._library.HANDLE_SIZE)) is not None:
            return self._library.communicator(handle)
        handle = self._from_fortran("comm")
        return None if handle is None else self._library.fortran_communicator(handle)

    def _world_rank(
        self, communicator: Communicator | None, peer: int | None
    ) -> int | None:
        if peer is None or self._library is None:
            return None
        if peer < 0:
            return self._library.SPECIAL_PEERS.get(peer)
        members = communicator.members if communicator else ()
        return members[peer] if peer < len(members) else None

    def _awaited(self, request: Request) -> Operation:
        """A request does not say which call made it."""
        if request.role != "collective":
            return self._message(f"a {request.role}", request)
        call = "a non-blocking collective"
        return Operation("collective", call, request.communicator, needs_all=False)

    def _message(self, call: str, request: Request) -> Operation:
        role: _Side = "send" if request.role == "send" else "receive"
        peer = self._world_rank(request.communicator, request.peer)
        tag = request.tag if request.tag is not None and request.tag >= ANY else None
        return Operation(role, call, request.communicator, peer, tag)

    def _own_request(self) -> Request | None:
        """Return the request that a blocking call made, and keeps in a register."""
        frames = self._thread.frames
        if self._library is None or self._c is None or self._c_caller < 2:
            return None
        caller, waiter = frames[self._c_caller], frames[self._c_caller - 2]
        values = {waiter.register(x) for x in abi.PRESERVED}
        values -= {caller.register(x) for x in abi.PRESERVED}  # the program's own
        found = [
            x for value in values if value and (x := self._library.request_at(value))
        ]
        return found[0] if len(found) == 1 else None

    def _halves(self) -> Iterator[Request]:
        communicator = self._communicator()
        for side, peer in _SIDES.items():
            if peer in self._roles:
                envelope = self._integer(peer), self._integer(f"{side}_tag")
                yield Request(side, "pending", communicator, *envelope)

    def _messages(self) -> list[Request]:
        halves = list(self._halves())
        is_lone_transfer = self._family == "transfer" and len(halves) == 1
        own = self._own_request() if is_lone_transfer else None
        if own is None or own.role != halves[0].role:
            return halves
        return [own if own.peer is not None else halves[0]._replace(state=own.state)]

    def _requests(self) -> list[Request | None]:
        count = self._integer("request_count") if "request_count" in self._roles else 1
        array = self._from_c("request", WORD)
        if not (self._library and array and count and count > 0):
            return [None]
        code = "Q" if self._library.HANDLE_SIZE == WORD else "I"
        handles = self._memory.unpack(f"{min(count, _MOST_REQUESTS)}{code}", array)
        return [*map(self._library.request, handles), *[None] * (count > len(handles))]

    def _bytes(self, side: str) -> int | None:
        """Return the size of the buffer on the ``send`` or the ``receive`` side."""
        if not (self._library and self._c and f"{side}_count" in self._roles):
            return None
        count = self._from_c(
            f"{side}_count", WORD if self._c.name.endswith("_c") else _INTEGER
        )
        handle = self._from_c(f"{side}_type", self._library.HANDLE_SIZE)
        size = None if handle is None else self._library.type_size(handle)
        return None if count is None or size is None else count * size

    def is_short(self) -> bool:
        """Whether the call is known to move too little data to take long over it."""
        sizes = [
            self._bytes(side) for side, peer in _SIDES.items() if peer in self._roles
        ]
        is_small = bool(sizes) and all(x is not None and x <= _SHORT for x in sizes)
        return is_small or self._family == "probing"

    def wait(self, rank: int) -> Wait | None:
        """Return what the call waits for, or ``None`` if its messages are under way."""
        name = self._name
        if self._family in ("transfer", "probing"):
            halves = self._messages()
            if any(each.state != "pending" for each in halves):
                return None
            operations = [self._message(name, each) for each in halves]
            # Either half of an exchange may be over.
            real = tuple(each for each in operations if each.peer != NOBODY)
            return Wait(rank, name, real, needs_all=False)
        if self._family == "completion":
            return self._completion(rank)
        if not waits_for_ranks(name) or self._family == "finalization":
            return Wait(rank, name)
        communicator = self._communicator()
        root = self._integer("root") if "root" in self._roles else None
        if root is not None:  # Across an intercommunicator it may be negative.
            root = self._world_rank(communicator, root) if root >= 0 else None
        call = Operation("collective", name, communicator, root=root, needs_all=False)
        return Wait(rank, name, (call,))

    def _completion(self, rank: int) -> Wait | None:
        name, requests = self._name, self._requests()
        pending = [each for each in requests if each is None or each.state == "pending"]
        if any(each and each.state == "matched" for each in requests):
            return None
        if any(each and each.role == "other" for each in pending):
            return Wait(rank, name)
        unknown = Operation("unknown", name)
        if name in ("MPI_Waitany", "MPI_Waitsome"):
            # It would be taken for a member that cannot leave its collective.
            ways = (
                self._awaited(x) if x and x.role != "collective" else unknown
                for x in pending
            )
            return Wait(rank, name, tuple(ways), needs_all=False)
        known = tuple(self._awaited(each) for each in pending if each)
        return Wait(rank, name, known or (unknown,) * bool(pending))
