# cython: infer_types=True
"""The state of a job under replay: its ranks, its communicators, and its processes."""

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.rankscope.sim.process import ENDED, READY
from cython.cimports.rankscope.trace.action import (
    COLLECTIVE,
    EXCHANGE_SLOT,
    ICOLLECTIVE,
    NO_SLOT,
    Action,
)
from cython.cimports.rankscope.trace.program import row_of

from rankscope.collectives.planner import Planner
from rankscope.errors import InputError
from rankscope.sim.machine import Node
from rankscope.sim.matching import Mailbox, Request
from rankscope.sim.sharing import Task
from rankscope.sim.slots import Slot
from rankscope.trace import action
from rankscope.trace.check import check_collective
from rankscope.trace.collective import OPERATIONS, Collective
from rankscope.trace.model import Trace
from rankscope.trace.program import Program, Row

# Schedules are kept for reuse up to this many steps in all, which take 256 MiB.
MAX_PLANNED_STEPS = cython.declare(cython.Py_ssize_t, 8 << 20)

# An index of these is an action's kind, or one of the following.
FINALIZE = cython.declare(cython.int, 30)
SENDRECV = cython.declare(cython.int, 31)
BLOCKING = cython.declare(cython.int, 32)  # plus the operation's code, from 1
NONBLOCKING = cython.declare(cython.int, 64)
CALL_NAMES = {
    action.NOTHING: "MPI_Init",
    action.COMPUTE: "compute",
    action.SLEEP: "sleep",
    action.SEND: "MPI_Send",
    action.ISEND: "MPI_Isend",
    action.RECV: "MPI_Recv",
    action.IRECV: "MPI_Irecv",
    action.PROBE: "MPI_Probe",
    action.POLL: "MPI_Probe",
    action.WAIT: "MPI_Wait",
    action.WAITALL: "MPI_Waitall",
    action.TEST: "MPI_Test",
    FINALIZE: "MPI_Finalize",
    SENDRECV: "MPI_Sendrecv",
}
for _code, _operation in enumerate(OPERATIONS, 1):
    CALL_NAMES[BLOCKING + _code] = f"MPI_{_operation.capitalize()}"
    CALL_NAMES[NONBLOCKING + _code] = f"MPI_I{_operation}"


@cython.no_gc
@cython.cclass
class Rank:
    def __init__(self, number: int, node: Node) -> None:
        self.number, self.node = number, node
        self.start = self.finish = self.compute_time = self.sleep_time = 0.0
        self.mailbox = Mailbox()
        self.plans: dict[int, Program] = {}
        node.rank_count += 1


class Communicator:
    def __init__(self, ranks: list[Rank]) -> None:
        self.ranks = ranks
        self.hosts = [rank.node.host for rank in ranks]
        self.entered = [0] * len(ranks)  # how many collectives each member has begun
        self.places = {rank.number: place for place, rank in enumerate(ranks)}

    def place_of(self, rank: Rank) -> cython.Py_ssize_t:
        place = self.places.get(rank.number)
        if place is None:
            cause = f"rank {rank.number} is not in the communicator that it uses"
            raise InputError(cause, "The trace is damaged; record it again.")
        return place


class Instance:
    """One trace, running on some of the machine's nodes."""

    def __init__(
        self,
        trace: Trace,
        nodes: Sequence[Node],
        planner: Planner,
        flops_per_unit: float,
    ) -> None:
        self.trace, self.planner, self.flops_per_unit = trace, planner, flops_per_unit
        self.ranks = [Rank(number, node) for number, node in enumerate(nodes)]
        groups = ([self.ranks[n] for n in members] for members in trace.communicators)
        self.communicators = [
            Communicator(self.ranks if group == self.ranks else group)
            for group in groups
        ]
        self.calls = [*trace.collectives, Collective("barrier")]  # for the end of a run
        codes = {operation: code for code, operation in enumerate(OPERATIONS, 1)}
        self.operation_codes = bytes(
            codes.get(call.operation, 0) for call in self.calls
        )
        self.message_count = self.planned_steps = 0
        self.byte_count = 0.0

    def plan(
        self, rank: Rank, call: cython.pointer[Action], place: cython.Py_ssize_t
    ) -> Program:
        """Return the schedule of a rank, which has ``place`` in the communicator."""
        key = cython.cast(cython.longlong, call.communicator) << 32 | call.peer
        program: Program | None = rank.plans.get(key)
        if program is None:
            if self.planned_steps > MAX_PLANNED_STEPS:
                self.planned_steps = 0
                for other in self.ranks:
                    other.plans.clear()
            hosts = self.communicators[call.communicator].hosts
            check_collective(self.calls[call.peer], place, len(hosts))
            program = self.planner.plan(self.calls[call.peer], place, hosts)
            rank.plans[key] = program
            self.planned_steps += program.capacity + 4
        return program


@cython.trashcan(True)  # a long queue must not be freed by recursion
@cython.cclass
class Process(Task):
    """A program in progress: a rank's own, or its schedule in one collective."""

    def __init__(self, instance: Instance, rank: Rank, program: Program) -> None:
        self.instance, self.rank, self.program = instance, rank, program
        self.peers = instance.ranks
        self.cursor, self.end = program.actions, program.actions + program.length
        self.epilogue = Action(0, 0, 0, NO_SLOT, 0, 0, 0, 0, 0)
        self.call = cython.address(self.epilogue)  # the trace's current action
        self.state: int = READY
        self.next_ready: Process | None = None
        self.stage = 0  # how many steps it is past its last action
        self.cause: Any = None  # a journal's note of how it came to the present
        self.since = 0.0  # when it entered its state
        self.has_paid = False  # the delay that comes before the action at the cursor

        self.unnamed = Slot.__new__(Slot)
        self.slots: dict[int, Slot] | None = None
        self.pending = 0  # awaited requests that are not done
        self.owed = 0.0  # the overheads of awaited requests that are

        # Only a schedule has these.
        self.completion: Request | None = None
        self.context = self.sequence = 0

    def current_call(self) -> Row:
        """Return the trace's action that this process is in, or last was."""
        row: Row = row_of(self.call)
        return row

    def call_index(self) -> cython.uchar:
        """Return where the name of the current call is in ``CALL_NAMES``."""
        index: cython.uchar = self.call.kind
        if self.stage and self.completion is None:
            index = FINALIZE
        elif index in (COLLECTIVE, ICOLLECTIVE):
            first = BLOCKING if index == COLLECTIVE else NONBLOCKING
            index = first + self.instance.operation_codes[self.call.peer]
        elif self.call.slot == EXCHANGE_SLOT:
            index = SENDRECV
        return index

    def has_ended(self) -> bool:
        return bool(self.state == ENDED)

    def is_awaited(self) -> bool:
        """Tell whether the rank itself is waiting for this process."""
        return self.completion is None or self.completion.is_awaited

    def keep(self, request: Request, number: cython.int) -> cython.void:
        """Keep an open request in a slot, for a later wait."""
        if number == NO_SLOT:
            # Most sends are done at once, and then a wait for all has nothing to do.
            if not (request.is_done and request.is_send):
                self.unnamed.append(request)
            return
        if self.slots is None:
            self.slots = {}
        slot: Slot | None = self.slots.get(number)
        if slot is None:
            slot = self.slots[number] = Slot.__new__(Slot)
        slot.append(request)

    def await_request(self, request: Request) -> cython.void:
        if not request.is_done:
            request.is_awaited = True
            self.pending += 1
        elif not request.is_spent:
            self.owed += request.overhead

    def await_oldest(self, wait: cython.pointer[Action]) -> cython.void:
        if not self.slots:
            return
        slot: Slot | None = self.slots.pop(wait.slot, None)
        if slot is None:
            return
        request: Request = slot.pop_first()
        # Pass over what a test has completed and no wait is left for (trace/slots.py).
        while request.is_spent and 0 < wait.peer <= slot.size:
            request = slot.pop_first()
        if slot.size:
            self.slots[wait.slot] = slot
        self.await_request(request)

    def await_all(self, number: cython.int) -> cython.void:
        """Wait for the requests in one slot, or with ``NO_SLOT`` for every one."""
        if number == NO_SLOT:
            self.await_slot(self.unnamed)
        if not self.slots:
            return
        if number == NO_SLOT:
            slot: Slot
            for slot in self.slots.values():
                self.await_slot(slot)
            self.slots.clear()
        elif number in self.slots:
            self.await_slot(self.slots.pop(number))

    def await_slot(self, slot: Slot) -> cython.void:
        while slot.size:
            self.await_request(slot.pop_first())
