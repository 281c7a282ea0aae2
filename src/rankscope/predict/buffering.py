# cython: cdivision=True, infer_types=True
"""Find the sends that return only because MPI buffers them.

The trace is rehearsed without time, on the strictest MPI that the standard allows: a
send ends when its receive is posted, and a collective when all ranks have entered it.
Whenever ranks then wait for each other, their sends are noted and let go.
"""

from collections.abc import Sequence

import cython
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.rankscope.predict.buffering import Queue, Rank, Request, Slot
from cython.cimports.rankscope.trace.action import (
    ANY,
    BUFFERED,
    COLLECTIVE,
    ICOLLECTIVE,
    IRECV,
    ISEND,
    NO_SLOT,
    NOBODY,
    POLL,
    PROBE,
    RECV,
    SEND,
    STANDARD,
    WAIT,
    WAITALL,
    Action,
)

from rankscope.sim.pool import Pool
from rankscope.trace.check import check_trace
from rankscope.trace.model import Trace
from rankscope.trace.program import Program

UNMATCHED = cython.declare(cython.int, 0)  # the two links of a request
IN_SLOT = cython.declare(cython.int, 1)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _append(
    queue: cython.pointer[Queue], link: cython.int, request: cython.pointer[Request]
) -> cython.void:
    if queue.first:
        queue.last.next[link] = request
    else:
        queue.first = request
    queue.last, request.next[link] = request, cython.NULL
    request.holders += 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _slot(rank: cython.pointer[Rank], number: cython.int) -> cython.pointer[Slot]:
    slot: cython.pointer[Slot] = (
        rank.slots + cython.cast(cython.size_t, number + 2) % rank.slot_count
    )
    if not slot.is_used:
        slot.is_used, slot.next_used = True, rank.used
        rank.used = slot
    return slot


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _fits(
    send: cython.pointer[Request], receive: cython.pointer[Request]
) -> cython.bint:
    fits: cython.bint = (
        send.action.peer == receive.rank
        and (receive.action.peer == send.rank or receive.action.peer == ANY)
        and (receive.action.tag == send.action.tag or receive.action.tag == ANY)
        and receive.action.communicator == send.action.communicator
    )
    return fits


class Rehearsal:
    def __init__(self, trace: Trace) -> None:
        check_trace(trace)
        self.trace, self.size, self.visits = trace, trace.size, 0
        self.requests = Pool(cython.sizeof(Request))
        self.storage: list[bytearray] = []
        self.ready = list(range(self.size))
        self.entered: dict[tuple[int, int], int] = {}  # by communicator and rank
        # The addresses of the requests of each collective, by rank.
        self.gathering: dict[tuple[int, int], dict[int, int]] = {}
        queues = max(32 * trace.size, max(map(len, trace.programs)) // 8)
        self.mask = (1 << min(queues.bit_length(), 23)) - 1
        memory = self.allocate((self.mask + 1) * cython.sizeof(Queue))
        self.unmatched = cython.cast(cython.pointer[Queue], memory)
        memory = self.allocate(self.size * cython.sizeof(Rank))
        self.ranks = cython.cast(cython.pointer[Rank], memory)
        for number in range(self.size):
            program: Program = trace.programs[number]
            rank = self.ranks + number
            rank.cursor, rank.end = program.actions, program.actions + program.length
            highest: cython.Py_ssize_t = 0
            for index in range(program.length):
                highest = max(highest, program.actions[index].slot)
                rank.takes_any_source |= program.actions[index].peer == ANY
                rank.takes_any_tag |= program.actions[index].tag == ANY
            rank.slot_count = min(highest, program.length + 4096) + 3
            memory = self.allocate(rank.slot_count * cython.sizeof(Slot))
            rank.slots = cython.cast(cython.pointer[Slot], memory)

    def allocate(self, size: cython.size_t) -> cython.p_char:
        zeros = bytearray(size)
        self.storage.append(zeros)
        return zeros

    def unsafe_sends(self, most: float) -> set[tuple[int, int, int]]:
        """Return the rank, site and kind of each, but stop once there are ``most``."""
        found: set[tuple[int, int, int]] = set()
        first: cython.int = 0  # the ranks before it have ended
        number: cython.int
        while self.ready and len(found) < most:
            while self.ready:
                self.advance(self.ready.pop())
            while first < self.size and not self.ranks[first].awaited:
                first += 1
            if first == self.size:
                break
            for number in self.deadlock_behind(first):
                request = self.ranks[number].awaited
                action = request.action
                if action.kind in (SEND, ISEND) and action.mode == STANDARD:
                    found.add((number, action.site, action.kind))
                    self.complete(request)
        return found

    # Running the ranks

    def advance(self, number: cython.int) -> cython.int:
        """Run a rank until it blocks. It comes back to a wait that it blocks in."""
        PyErr_CheckSignals()
        rank = self.ranks + number
        if rank.awaited and rank.awaited.action.kind not in (ISEND, IRECV, ICOLLECTIVE):
            self.let_go(rank.awaited)
        rank.awaited = cython.NULL
        while rank.cursor != rank.end and not rank.awaited:
            action = rank.cursor
            if action.kind == WAITALL and action.slot == NO_SLOT:
                rank.cursor += self.wait_for_all(rank)
                continue
            if action.kind in (WAIT, WAITALL):
                slot = _slot(rank, action.slot)
                rank.cursor += self.wait(rank, slot, action.kind == WAITALL)
                continue
            rank.cursor += 1
            if action.kind in (ISEND, IRECV, ICOLLECTIVE):
                request = self.start(number, action)
                queue = cython.address(_slot(rank, action.slot).requests)
                _append(queue, IN_SLOT, request)
                self.let_go(request)
            elif action.kind in (SEND, RECV, PROBE, POLL, COLLECTIVE):
                request = self.start(number, action)
                if request.is_done:
                    self.let_go(request)
                else:
                    rank.awaited = request
        if not rank.awaited:
            self.wait_for_all(rank)
        return 0

    def wait(
        self,
        rank: cython.pointer[Rank],
        slot: cython.pointer[Slot],
        for_all: cython.bint,
    ) -> cython.bint:
        """End the oldest request of a slot, or all. Return false if one is not done."""
        while slot.requests.first:
            request = slot.requests.first
            if not request.is_done:
                rank.awaited = request
                return False
            slot.requests.first = request.next[IN_SLOT]
            self.let_go(request)
            if not for_all:
                break
        return True

    def wait_for_all(self, rank: cython.pointer[Rank]) -> cython.bint:
        while rank.used:
            if not self.wait(rank, rank.used, True):
                return False
            rank.used.is_used = False
            rank.used = rank.used.next_used
        return True

    def start(
        self, number: cython.int, action: cython.pointer[Action]
    ) -> cython.pointer[Request]:
        """Return a new request, which the caller holds."""
        request = cython.cast(cython.pointer[Request], self.requests.take())
        request.action, request.rank, request.holders = action, number, 1
        request.is_done = action.mode == BUFFERED or action.peer == NOBODY
        if action.kind in (COLLECTIVE, ICOLLECTIVE):
            self.enter(request)
        elif action.peer != NOBODY:
            self.post(request)
        return request

    def complete(self, request: cython.pointer[Request]) -> cython.int:
        if not request.is_done and self.ranks[request.rank].awaited == request:
            self.ready.append(request.rank)
        request.is_done = True
        return 0

    def let_go(self, request: cython.pointer[Request]) -> cython.void:
        request.holders -= 1
        if not request.holders:
            self.requests.give_back(request)

    # Matching

    def queue_of(
        self, request: cython.pointer[Request], of_sends: cython.bint
    ) -> cython.pointer[Queue]:
        """Envelopes share queues by a hash of what the receiver always names."""
        is_send: cython.bint = request.action.kind in (SEND, ISEND)
        source: cython.int = request.rank if is_send else request.action.peer
        target: cython.int = request.action.peer if is_send else request.rank
        key: cython.size_t = (
            0 if self.ranks[target].takes_any_tag else request.action.tag
        )
        key = key << 20 | (0 if self.ranks[target].takes_any_source else source)
        key = (key << 20 | target) * cython.cast(cython.size_t, 0x9E3779B97F4A7C15)
        return self.unmatched + ((key >> 42 << 1 | of_sends) & self.mask)

    def post(self, request: cython.pointer[Request]) -> cython.int:
        """Match a send, a receive or a probe with the oldest that fits, or queue it."""
        is_send: cython.bint = request.action.kind in (SEND, ISEND)
        others = self.queue_of(request, not is_send)
        previous: cython.pointer[Request] = cython.NULL
        other = others.first
        while other:
            send = request if is_send else other
            receive = other if is_send else request
            following = other.next[UNMATCHED]
            if not _fits(send, receive):
                previous, other = other, following
                continue
            takes: cython.bint = receive.action.kind in (RECV, IRECV)
            self.complete(receive)
            if takes:
                self.complete(send)
            if takes or is_send:
                if previous:
                    previous.next[UNMATCHED] = following
                else:
                    others.first = following
                others.last = others.last if following else previous
                self.let_go(other)
            if takes or not is_send:
                return 0
            other = following  # that was a probe, and the send goes on looking
        _append(self.queue_of(request, is_send), UNMATCHED, request)
        return 0

    def enter(self, request: cython.pointer[Request]) -> cython.int:
        communicator = request.action.communicator
        member = communicator, request.rank
        request.sequence = self.entered[member] = self.entered.get(member, 0) + 1
        call = communicator, request.sequence
        present = self.gathering.setdefault(call, {})
        present[request.rank] = cython.cast(cython.size_t, request)
        request.holders += 1
        address: cython.size_t
        if len(present) == len(self.trace.communicators[communicator]):
            for address in self.gathering.pop(call).values():
                self.complete(cython.cast(cython.pointer[Request], address))
                self.let_go(cython.cast(cython.pointer[Request], address))
        return 0

    # Finding a deadlock

    def blocker(self, request: cython.pointer[Request]) -> cython.int:
        """Return a rank that a request waits for, or -1 if none could release it."""
        action = request.action
        peer: cython.int = action.peer
        if action.kind in (COLLECTIVE, ICOLLECTIVE):
            present = self.gathering[action.communicator, request.sequence]
            members: Sequence[int] = self.trace.communicators[action.communicator]
            for peer in members:
                if peer not in present:
                    return peer
        elif peer != ANY:
            return peer
        else:
            for number in range(self.size):
                awaited = self.ranks[number].awaited
                if awaited and awaited.action.kind in (SEND, ISEND):
                    return number
        return -1

    def deadlock_behind(self, number: cython.int) -> list[int]:
        """Return the cycle that a rank waits for, or who waits for an ended rank."""
        self.visits += 1
        chain = []
        while self.ranks[number].visit != self.visits:
            self.ranks[number].visit = self.visits
            chain.append(number)
            number = self.blocker(self.ranks[number].awaited)
            if number < 0 or not self.ranks[number].awaited:
                return chain[-1:]
        return chain[chain.index(number) :]
