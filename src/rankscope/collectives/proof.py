"""Prove an algorithm right by following the data through every rank's schedule.

The vector is cut into cells wherever a message starts or ends. For each cell, a rank
holds the set of ranks whose data it has, as a bit mask. A message copies the sender's
sets as they are when the send is posted, and they count once the receive is waited
for. Sends are synchronous, so an algorithm that relies on buffering is a deadlock.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from rankscope.collectives.payload import AS_RECEIVED, Span, Tracer, spans_of
from rankscope.collectives.planner import Planner
from rankscope.collectives.schedule import build
from rankscope.errors import InputError
from rankscope.ranks import RankSet
from rankscope.trace.action import ISEND, RECV, SEND, WAIT, WAITALL
from rankscope.trace.collective import Collective

MAX_STEPS = 500_000
_REDUCTIONS = ("reduce", "allreduce", "reduce_scatter", "scan", "exscan")
_EXCHANGES = ("alltoall", "alltoallv")


class Flaw(Exception):
    """The schedules do not do what MPI promises."""


class Message(NamedTuple):
    round: int  # from 1: the longest chain of messages that ends with this one
    sender: int
    receiver: int
    size: int


class _Request:
    __slots__ = (
        "contents",
        "entered",
        "is_send",
        "match",
        "peer",
        "rank",
        "round",
        "size",
    )

    def __init__(self, rank: int, peer: int, is_send: bool) -> None:
        self.rank, self.peer, self.is_send = rank, peer, is_send
        self.match: _Request | None = None
        self.round = 0
        self.size = 0
        self.entered = 0
        self.contents: list[tuple[int, int]] = []  # (cell, set of ranks)


class _Rank:
    def __init__(self, rank: int, cells: int) -> None:
        self.held = [0] * cells
        self.last_received = [0] * cells
        self.from_others = [0] * cells
        self.entered = 1 << rank  # the ranks that it knows to be in the call
        self.round = 0
        self.awaited: _Request | None = None


def follow(
    planner: Planner, calls: Sequence[Collective], hosts: Sequence[int]
) -> list[Message]:
    """Run one call, given each rank's arguments. Return its messages, or raise Flaw."""
    run = _Run(planner, calls, hosts)
    run.execute()
    run.check_results()
    return sorted(run.messages)


class _Run:
    def __init__(
        self, planner: Planner, calls: Sequence[Collective], hosts: Sequence[int]
    ) -> None:
        self.calls = calls
        self.operation, self.root = calls[0].operation, calls[0].root
        self.size = len(calls)
        self.bounds = _block_bounds(calls[self.root], self.size)
        tracers = [Tracer(*block) for block in pairwise(self.bounds)]
        self.programs = []
        for rank, call in enumerate(calls):
            self.programs.append(build(planner, call, rank, hosts, tracers[rank]))
            if sum(map(len, self.programs)) > MAX_STEPS:
                cause = f"the call has over {MAX_STEPS:,} steps, too many to follow"
                raise InputError(cause, "Take fewer ranks or a shorter vector.")
        self.payloads = [tracer.payloads for tracer in tracers]
        cuts = set(self.bounds)
        for payloads in self.payloads:
            for data in payloads:
                for span in spans_of(data):
                    cuts.update(span[:2])
        self.cuts = sorted(cuts)
        self.cell_at = {cut: cell for cell, cut in enumerate(self.cuts)}
        self.ranks = [_Rank(rank, len(cuts)) for rank in range(self.size)]
        for rank, state in enumerate(self.ranks):
            for cell in self._cells_at_start(rank):
                state.held[cell] = 1 << rank
        self.unmatched: dict[tuple[int, int, bool], deque[_Request]]
        self.unmatched = defaultdict(deque)
        self.ready = deque(range(self.size))
        self.messages: list[Message] = []

    def _cells(self, start: int, stop: int) -> range:
        return range(self.cell_at[start], self.cell_at[stop])

    def _cells_of_block(self, block: int) -> range:
        return self._cells(self.bounds[block], self.bounds[block + 1])

    def _cells_at_start(self, rank: int) -> range:
        if "gather" in self.operation:
            return self._cells_of_block(rank)
        if self.operation in ("bcast", "scatter", "scatterv") and rank != self.root:
            return range(0)
        return range(len(self.cuts))

    # Running the schedules

    def execute(self) -> None:
        running = {rank: self._steps(rank) for rank in range(self.size)}
        while self.ready:
            rank = self.ready.popleft()
            self.ranks[rank].awaited = next(running[rank], None)
        stuck = [state.awaited for state in self.ranks if state.awaited is not None]
        if stuck:
            waits = [
                f"rank {each.rank} waits to "
                f"{'send to' if each.is_send else 'receive from'} rank {each.peer}"
                for each in stuck[:4]
            ]
            more = f", and {len(stuck) - 4} more ranks wait" if len(stuck) > 4 else ""
            raise Flaw(f"deadlock: {', '.join(waits)}{more}")

    def _steps(self, rank: int) -> Iterator[_Request]:
        """Run one rank, yielding each request that blocks it."""
        program = self.programs[rank]
        slots: dict[int, deque[_Request]] = defaultdict(deque)
        unfinished: dict[_Request, None] = {}
        for index, data in enumerate(self.payloads[rank]):
            step = program[index]
            if step.kind == WAITALL:
                yield from self._finish(list(unfinished))
                unfinished.clear()
            elif step.kind == WAIT:
                request = slots[step.slot].popleft()
                del unfinished[request]
                yield from self._finish([request])
            else:
                request = _Request(rank, step.peer, step.kind in (SEND, ISEND))
                request.size = int(step.amount)
                self._post(request, spans_of(data))
                if step.kind in (SEND, RECV):
                    yield from self._finish([request])
                else:
                    slots[step.slot].append(request)
                    unfinished[request] = None
        yield from self._finish(list(unfinished))

    def _post(self, request: _Request, spans: list[Span]) -> None:
        state = self.ranks[request.rank]
        request.round = state.round + 1
        request.entered = state.entered
        if self.operation != "barrier":
            for span in spans:
                request.contents += self._read(request, span)
        waiting = self.unmatched[request.peer, request.rank, not request.is_send]
        if not waiting:
            self.unmatched[request.rank, request.peer, request.is_send].append(request)
            return
        other = waiting.popleft()
        request.match, other.match = other, request
        request.round = other.round = max(request.round, other.round)
        send = request if request.is_send else other
        self.messages.append(Message(send.round, send.rank, send.peer, send.size))
        if self.ranks[other.rank].awaited is other:
            self.ready.append(other.rank)

    def _finish(self, requests: list[_Request]) -> Iterator[_Request]:
        for request in requests:
            while request.match is None:
                yield request
            state = self.ranks[request.rank]
            state.round = max(state.round, request.round)
            if not request.is_send:
                state.entered |= request.match.entered
                self._deliver(request.match)
            request.match = None  # which breaks the cycle, and so frees both

    # Following the data

    def _read(self, send: _Request, span: Span) -> list[tuple[int, int]]:
        state = self.ranks[send.rank]
        start, stop, origins = span
        if origins < 0 and self.operation in _EXCHANGES:
            origins = 1 << send.rank
        source = state.last_received if origins == AS_RECEIVED else state.held
        contents = []
        for cell in self._cells(start, stop):
            ranks = source[cell] if origins < 0 else origins
            if not ranks or ranks & ~source[cell]:
                raise Flaw(
                    f"rank {send.rank} sends {self._describe(cell)} to rank"
                    f" {send.peer} before it has them"
                )
            contents.append((cell, ranks))
        return contents

    def _deliver(self, send: _Request) -> None:
        state = self.ranks[send.peer]
        is_reduction = self.operation in _REDUCTIONS
        for cell, ranks in send.contents:
            twice = state.held[cell] & ranks
            # Two partial results combine if they are disjoint, or one is kept if it
            # includes the other. Nothing can be done with a mere overlap.
            if is_reduction and twice not in (0, ranks, state.held[cell]):
                raise Flaw(
                    f"rank {send.peer} gets {self._describe(cell)} from rank"
                    f" {send.rank}, and would count {_named(twice)} twice"
                )
            state.held[cell] |= ranks
            state.from_others[cell] |= ranks
            state.last_received[cell] = ranks

    def _describe(self, cell: int) -> str:
        start, stop = self.cuts[cell], self.cuts[cell + 1]
        if self.operation == "alltoallv":
            return f"the bytes for rank {start}"
        return f"bytes {start} to {stop - 1}"

    # What MPI promises

    def check_results(self) -> None:
        everyone = (1 << self.size) - 1
        for rank, state in enumerate(self.ranks):
            if self.operation == "barrier" and state.entered != everyone:
                early = _named(everyone & ~state.entered)
                raise Flaw(f"rank {rank} may leave before {early} entered")
            result = state.from_others if self.operation == "exscan" else state.held
            for cells, due in self._promises(rank):
                for cell in cells:
                    self._compare(rank, cell, result[cell], due)

    def _compare(self, rank: int, cell: int, result: int, due: int) -> None:
        if due & ~result:
            lacking = f"{self._describe(cell)} of {_named(due & ~result)}"
            raise Flaw(f"rank {rank} ends without {lacking}")
        if result != due and self.operation in _REDUCTIONS:
            surplus = f"{self._describe(cell)} of {_named(result & ~due)}"
            raise Flaw(f"rank {rank}'s result wrongly includes {surplus}")

    def _promises(self, rank: int) -> list[tuple[range, int]]:
        """Return the cells that a rank must end with, and whose data each must have."""
        whole, everyone = self._cells(0, self.bounds[-1]), (1 << self.size) - 1
        match self.operation:
            case "reduce" | "gather" | "gatherv" if rank != self.root:
                return []
            case "bcast":
                return [(whole, 1 << self.root)]
            case "reduce" | "allreduce":
                return [(whole, everyone)]
            case "scan":
                return [(whole, (2 << rank) - 1)]
            case "exscan" if rank > 0:
                return [(whole, (1 << rank) - 1)]
            case "gather" | "gatherv" | "allgather" | "allgatherv":
                return [(self._cells_of_block(n), 1 << n) for n in range(self.size)]
            case "scatter" | "scatterv":
                return [(self._cells_of_block(rank), 1 << self.root)]
            case "reduce_scatter" | "alltoall":
                return [(self._cells_of_block(rank), everyone)]
            case "alltoallv":
                counts = self.calls[rank].recv_counts
                senders = sum(1 << n for n, count in enumerate(counts) if count)
                return [(self._cells_of_block(rank), senders)]
        return []


def _block_bounds(call: Collective, size: int) -> list[int]:
    """Return where each block of the root's vector starts, and where the last ends."""
    match call.operation:
        case "alltoallv":
            lengths = [1] * size  # its blocks are counted, not measured
        case "scatterv":
            lengths = [count * call.send_type_size for count in call.send_counts]
        case "gatherv" | "allgatherv" | "reduce_scatter":
            lengths = [count * call.recv_type_size for count in call.recv_counts]
        case "gather" | "scatter" | "allgather" | "alltoall":
            lengths = [call.send_count * call.send_type_size] * size
        case _:
            lengths = [call.send_count * call.send_type_size] + [0] * (size - 1)
    return list(accumulate(lengths, initial=0))


def _named(mask: int) -> str:
    return RankSet.from_bits(mask).phrase()
