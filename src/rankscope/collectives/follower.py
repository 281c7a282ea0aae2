# cython: infer_types=True
"""Run every rank's schedule, and follow the data that its messages carry.

The vector is cut into cells wherever a message starts or ends. For each cell, a rank
holds the set of ranks whose data it has, as a bit mask. A message copies the sender's
sets as they are when the send is posted, and they count once the receive is waited
for. Sends are synchronous, so an algorithm that relies on buffering is a deadlock.
"""

from collections.abc import Callable

import cython
from cython.cimports.rankscope.trace.action import (
    ISEND,
    RECV,
    SEND,
    WAIT,
    WAITALL,
    Action,
)

from rankscope.collectives.payload import AS_RECEIVED, Payload, Span
from rankscope.ranks import RankSet
from rankscope.trace.program import Program


class Flaw(Exception):
    """The schedules do not do what MPI promises."""


def named(mask: int) -> str:
    return RankSet.from_bits(mask).phrase()


@cython.final
@cython.cclass
class Request:
    rank: cython.int
    peer: cython.int
    slot: cython.int
    round: cython.long
    size: cython.double
    is_send: cython.bint
    is_matched: cython.bint
    # What a send carries, and a receive once it is matched.
    entered: int
    contents: list[tuple[int, list[int]]]  # a first cell, and the sets from there on


@cython.final
@cython.cclass
class Rank:
    held = cython.declare(list, visibility="readonly")
    from_others = cython.declare(list, visibility="readonly")
    entered = cython.declare(object, visibility="readonly")  # as far as it knows
    last_received: list[int]
    own: int  # the set of itself alone
    number: cython.int
    round: cython.long
    program: Program
    payloads: list[object]
    cursor: cython.Py_ssize_t
    unfinished: list[Request]
    awaited: Request | None

    def __init__(
        self, number: int, program: Program, payloads: list[object], held: list[int]
    ) -> None:
        if len(payloads) != len(program):
            raise ValueError("expected a payload for each step")
        self.number, self.program, self.payloads = number, program, payloads
        self.held = held
        self.own = self.entered = 1 << number
        self.from_others, self.last_received = [0] * len(held), [0] * len(held)
        self.unfinished = []


def cuts_of(payloads: list[object]) -> set[int]:
    """Return the bytes at which any of the data starts or stops."""
    cuts = set()
    for data in payloads:
        if type(data) is Payload:
            for start, stop, _ in data.spans:
                cuts.add(start)
                cuts.add(stop)
    return cuts


@cython.final
@cython.cclass
@cython.boundscheck(True)
class Follower:
    """``cell_at`` gives the cell that starts at a cut, and ``describe`` words one."""

    messages = cython.declare(list, visibility="readonly")
    ranks: list[Rank]
    ready: list[Rank]
    cell_at: dict[int, int]
    describe: Callable[[int], str]
    is_reduction: cython.bint
    is_exchange: cython.bint
    unmatched: dict[int, list[Request]]

    def __init__(
        self,
        ranks: list[Rank],
        cell_at: dict[int, int],
        describe: Callable[[int], str],
        is_reduction: bool,
        is_exchange: bool,
    ) -> None:
        self.ranks, self.cell_at, self.describe = ranks, cell_at, describe
        self.is_reduction, self.is_exchange = is_reduction, is_exchange
        self.ready, self.messages, self.unmatched = list(ranks), [], {}

    def run(self) -> None:
        rank: Rank
        while self.ready:
            ready, self.ready = self.ready, []
            for rank in ready:
                self.advance(rank)
        waits = []
        for rank in self.ranks:
            if rank.awaited is not None:
                verb = "send to" if rank.awaited.is_send else "receive from"
                peer = rank.awaited.peer
                waits.append(f"rank {rank.number} waits to {verb} rank {peer}")
        if waits:
            more = f", and {len(waits) - 4} more ranks wait" if len(waits) > 4 else ""
            raise Flaw(f"deadlock: {', '.join(waits[:4])}{more}")

    @cython.cfunc
    def advance(self, rank: Rank) -> cython.void:
        """Run one rank until a request blocks it."""
        if rank.awaited is not None:
            self.finish(rank, rank.awaited)
        while rank.awaited is None:
            has_ended = rank.cursor == rank.program.length
            step = rank.program.actions + rank.cursor
            if has_ended or step.kind == WAITALL:
                if rank.unfinished:
                    self.finish(rank, rank.unfinished.pop(0))
                    continue
                if has_ended:
                    return
            elif step.kind == WAIT:
                oldest: cython.Py_ssize_t = 0
                while cython.cast(Request, rank.unfinished[oldest]).slot != step.slot:
                    oldest += 1
                self.finish(rank, rank.unfinished.pop(oldest))
            elif step.kind in (SEND, RECV):
                self.finish(rank, self.post(rank, step))
            else:
                rank.unfinished.append(self.post(rank, step))
            rank.cursor += 1

    @cython.cfunc
    def post(self, rank: Rank, step: cython.pointer[Action]) -> Request:
        request: Request = Request.__new__(Request)
        request.rank, request.peer, request.slot = rank.number, step.peer, step.slot
        request.is_send, request.size = step.kind in (SEND, ISEND), step.amount
        request.round = rank.round + 1
        sender, receiver = request.peer, request.rank
        if request.is_send:
            sender, receiver = receiver, sender
            data = rank.payloads[rank.cursor]
            request.entered, request.contents = rank.entered, []
            for span in data.spans if type(data) is Payload and rank.held else ():
                request.contents.append(self.read(rank, receiver, span))
        pair: int = sender * len(self.ranks) + receiver
        waiting: list[Request] | None = self.unmatched.get(pair)
        if waiting is None:
            self.unmatched[pair] = [request]
        elif not waiting or cython.cast(Request, waiting[0]).is_send == request.is_send:
            waiting.append(request)
        else:
            self.match(request, waiting.pop(0))
        return request

    @cython.cfunc
    def match(self, new: Request, old: Request) -> cython.void:
        send, receive = (new, old) if new.is_send else (old, new)
        receive.entered, receive.contents = send.entered, send.contents
        new.is_matched = old.is_matched = True
        new.round = old.round = max(new.round, old.round)
        self.messages.append((send.round, send.rank, send.peer, int(send.size)))
        owner: Rank = self.ranks[old.rank]
        if owner.awaited is old:
            self.ready.append(owner)

    @cython.cfunc
    def finish(self, rank: Rank, request: Request) -> cython.void:
        """Let a request take effect, or leave the rank waiting for it."""
        rank.awaited = None if request.is_matched else request
        if request.is_matched:
            rank.round = max(rank.round, request.round)
            if not request.is_send:
                rank.entered |= request.entered
                for first, sets in request.contents:
                    self.deliver(rank, request.peer, first, sets)

    @cython.cfunc
    def read(self, rank: Rank, peer: cython.int, span: Span) -> tuple[int, list[int]]:
        start, stop, origins = span
        if origins < 0 and self.is_exchange:
            origins = rank.own
        first: cython.Py_ssize_t = self.cell_at[start]
        last: cython.Py_ssize_t = self.cell_at[stop]
        source = rank.last_received if origins == AS_RECEIVED else rank.held
        is_named: cython.bint = origins >= 0
        for cell in range(first, last):
            held = source[cell]
            if (not origins or held & origins != origins) if is_named else not held:
                raise Flaw(
                    f"rank {rank.number} sends {self.describe(cell)} to rank {peer}"
                    " before it has them"
                )
        return first, [origins] * (last - first) if is_named else source[first:last]

    @cython.cfunc
    def deliver(
        self, rank: Rank, sender: cython.int, cell: cython.Py_ssize_t, sets: list[int]
    ) -> cython.void:
        for ranks in sets:
            held = rank.held[cell]
            # Two partial results combine if they are disjoint, or one is kept if it
            # includes the other. Nothing can be done with a mere overlap.
            twice = self.is_reduction and held & ranks
            if twice and twice not in (ranks, held):
                raise Flaw(
                    f"rank {rank.number} gets {self.describe(cell)} from rank"
                    f" {sender}, and would count {named(twice)} twice"
                )
            rank.held[cell] = held | ranks
            rank.from_others[cell] |= ranks
            rank.last_received[cell] = ranks
            cell += 1
