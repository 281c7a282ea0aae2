# cython: wraparound=False, annotation_typing=False
"""The object on which an algorithm writes down one rank's messages.

What a message carries is named by ``vector``, ``elements``, ``block`` and their like.
In a replay these are plain byte counts, so naming data costs nothing. Under a
``Tracer`` they are numbers that also remember which data they stand for, which lets
the proof follow the very steps that the engine would run.

The C types are in ``schedule.pxd``: here ``int`` must also admit those numbers.
"""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

from cython.cimports.rankscope.trace.action import (
    IRECV,
    ISEND,
    NO_SLOT,
    RECV,
    SEND,
    WAIT,
    WAITALL,
)

from rankscope.trace.program import Program

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from rankscope.collectives.layout import Layout
    from rankscope.collectives.payload import Tracer
    from rankscope.collectives.planner import Planner
    from rankscope.trace.collective import Collective


class Steps:
    """The program so far, which a schedule shares with the views made from it."""

    if TYPE_CHECKING:
        program: Program
        tracer: Tracer | None
        slots: list[int] | None
        open_requests: int
        last_waitall: int

    def append(self, kind: int, peer: int, data: int) -> int:
        amount: float = data
        if not 0 <= amount < 1e30:
            raise ValueError(f"a message cannot hold {data} bytes")
        action = self.program.push(kind, 0)
        action.peer = peer
        action.amount = amount
        self.open_requests += kind in (ISEND, IRECV)
        if self.tracer is not None:
            self.tracer.payloads.append(data)
        return self.program.length - 1

    def wait(self, request: int) -> None:
        """End the request that was posted by step number ``request``.

        A slot is a queue, so requests can share one if they end in the order of
        their posting. That keeps a pipeline of any length in a single slot.
        """
        if not self.last_waitall <= request < self.program.length:
            raise ValueError("wait() needs a request that is still open")
        posted = self.program.actions + request
        if posted.kind not in (ISEND, IRECV) or posted.slot != NO_SLOT:
            raise ValueError("wait() needs a request that is still open")
        if self.slots is None:
            self.slots = []
        slot = 0
        while slot < len(self.slots) and self.slots[slot] > request:
            slot += 1
        self.slots[slot : slot + 1] = [request]
        posted.slot = slot
        step = self.append(WAIT, 0, 0)
        self.program.actions[step].slot = slot
        self.open_requests -= 1

    def waitall(self) -> None:
        if self.open_requests:
            self.last_waitall = self.append(WAITALL, 0, 0)
            self.open_requests = 0


class Schedule:
    """One rank's part in one collective call; algorithms call it ``comm``.

    ``rank``, ``size`` and ``root`` are MPI's. The data is a vector of ``count``
    elements of ``type_size`` bytes. Operations that have a block for each rank see
    the blocks, in rank order, as that vector. Messages between two ranks match in
    the order of their posting.
    """

    if TYPE_CHECKING:
        rank: int
        size: int
        root: int
        type_size: int
        block_count: int
        planner: Planner
        _hosts: Sequence[int]
        _steps: Steps
        _outer: Schedule | None
        _members: Sequence[int]
        _counts: tuple[int, ...] | None
        _displacements: list[int] | None
        _count: int
        _offset: int
        _own: int
        _is_exchange: bool

    # Messages

    def send(self, peer: int, data: int = 0) -> None:
        """Send ``data``, and block. A plain number is that many bytes of nothing."""
        self._post(SEND, peer, data)

    def recv(self, peer: int) -> None:
        """Block until the next message from ``peer`` has come."""
        self._post(RECV, peer, 0)

    def isend(self, peer: int, data: int = 0) -> int:
        """Start a send, and return its request."""
        return self._post(ISEND, peer, data)

    def irecv(self, peer: int) -> int:
        """Start a receive, and return its request."""
        return self._post(IRECV, peer, 0)

    def wait(self, request: int) -> None:
        """Block until one request has ended."""
        self._steps.wait(request)

    def waitall(self) -> None:
        """Block until every open request has ended."""
        self._steps.waitall()

    def sendrecv(self, to: int, source: int, data: int = 0) -> None:
        """Send and receive at once. An exchange with oneself is free."""
        if to == self.rank and source == self.rank:
            return
        sending = self._post(ISEND, to, data)
        receiving = self._post(IRECV, source, 0)
        if self._steps.open_requests == 2:
            self._steps.waitall()
        else:
            self._steps.wait(receiving)
            self._steps.wait(sending)

    def irecv_each(self, peers: Iterable[int]) -> None:
        """Start a receive from each peer."""
        for peer in peers:
            self._post(IRECV, peer, 0)

    def isend_each(self, peers: Iterable[int], data: int = 0) -> None:
        """Start sending the same data to each peer."""
        for peer in peers:
            self._post(ISEND, peer, data)

    def isend_blocks(self, peers: Iterable[int]) -> None:
        """Start sending each peer its own block."""
        for peer in peers:
            self._post(ISEND, peer, self.block(peer))

    def _post(self, kind: int, peer: int, data: int) -> int:
        self._check(peer)
        if self._outer is not None:
            return self._outer._post(kind, self._members[peer], data)
        return self._steps.append(kind, peer, data)

    def _check(self, rank: int) -> None:
        if not 0 <= rank < self.size:
            raise ValueError(f"there is no rank {rank} among {self.size}")

    # Ranks

    @property
    def others(self) -> list[int]:
        """Every rank but this one, in order."""
        return [*range(self.rank), *range(self.rank + 1, self.size)]

    @property
    def relative_rank(self) -> int:
        """This rank's distance from the root, which is how trees number ranks."""
        return (self.rank - self.root) % self.size

    def absolute(self, relative_rank: int) -> int:
        """Return the rank that lies this far from the root."""
        return (relative_rank + self.root) % self.size

    def neighbour(self, distance: int) -> int:
        """Return the rank that lies this far from this one, round the ring."""
        return (self.rank + distance) % self.size

    @property
    def hosts(self) -> Sequence[int]:
        """The host of each rank."""
        if self._outer is None:
            return self._hosts
        hosts = self._outer.hosts
        return [hosts[member] for member in self._members]

    @property
    def layout(self) -> Layout:
        """The ranks, grouped by host."""
        return self.planner.layout(self.hosts, self._outer is None)

    # Data

    @property
    def count(self) -> int:
        """The number of elements in the whole vector."""
        return self._count if self._counts is None else self.displacement(self.size)

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of elements in each block."""
        return (self.block_count,) * self.size if self._counts is None else self._counts

    @property
    def vector(self) -> int:
        """All the data, as this rank holds it now."""
        return self._span(0, self.count * self.type_size, None)

    def elements(self, start: int, stop: int) -> int:
        """The elements from ``start`` up to ``stop``, or to the end of the vector."""
        if start < 0:
            raise ValueError(f"there is no element {start}")
        length = max(min(stop, self.count) - start, 0)
        return self._span(start * self.type_size, length * self.type_size, None)

    @property
    def own(self) -> int:
        """The block that this rank gives to a gather or an allgather."""
        tracer = self._steps.tracer
        if tracer is None:
            return self._own
        if self._counts == ():  # away from the root of a gatherv
            return tracer.own
        return self.block(self.rank)

    def block(self, rank: int) -> int:
        """The block that belongs to ``rank``, or in an alltoall is bound for it."""
        self._check(rank)
        count = self.block_count
        if self._counts is not None:
            if len(self._counts) != self.size:
                raise ValueError("only the root knows the size of each block")
            count = self._counts[rank]
        length = count * self.type_size
        if self._steps.tracer is None:
            return length
        origin = _only(self.rank) if self._is_exchange else None
        if self._is_exchange and self._counts is not None:
            # Each sender lays its blocks out differently, so count them, not bytes.
            return self._steps.tracer.name(length, rank, rank + bool(length), origin)
        return self._span(self.displacement(rank) * self.type_size, length, origin)

    def blocks(self, first: int, number: int) -> int:
        """The blocks of ``number`` ranks from ``first`` on, round the ring."""
        if not 0 <= number <= self.size:
            raise ValueError(f"there are no {number} blocks among {self.size}")
        first %= self.size
        if first + number > self.size:
            to_end = self.size - first
            return self.blocks(first, to_end) + self.blocks(0, number - to_end)
        if self._is_exchange:
            return sum(map(self.block, range(first, first + number)))
        start = self.displacement(first)
        length = self.displacement(first + number) - start
        return self._span(start * self.type_size, length * self.type_size, None)

    def between(self, origins: range, destinations: range) -> int:
        """The alltoall blocks from each origin to each destination, both in a row."""
        if self._counts is not None:
            raise ValueError("no rank knows the size of another's alltoallv blocks")
        length = len(destinations) * self.block_count * self.type_size
        tracer = self._steps.tracer
        if tracer is None:
            return len(origins) * length
        start = self._offset + destinations.start * self.block_count * self.type_size
        return tracer.name(len(origins) * length, start, start + length, origins)

    def relayed(self, number: int, routes: Iterable[tuple[int, int]]) -> int:
        """``number`` alltoall blocks, each given by its origin and its destination.

        Only the proof reads ``routes``, so a generator costs a replay nothing.
        """
        tracer = self._steps.tracer
        if tracer is None:
            return self.between(range(number), range(1))
        blocks = [self.between(_only(origin), _only(to)) for origin, to in routes]
        if len(blocks) != number:
            raise ValueError(f"relayed() announces {number} blocks of {len(blocks)}")
        return tracer.join(blocks)

    def as_received(self, data: int) -> int:
        """``data`` as it last came to this rank, without this rank's contribution."""
        tracer = self._steps.tracer
        return data if tracer is None else tracer.as_received(data)

    def displacement(self, rank: int) -> int:
        """The index of the element at which ``rank``'s block starts."""
        if self._counts is None:
            return rank * self.block_count
        if self._displacements is None:
            self._displacements = list(accumulate(self._counts, initial=0))
        if not 0 <= rank < len(self._displacements):
            raise ValueError(f"this rank does not know where block {rank} starts")
        return self._displacements[rank]

    def _span(self, start: int, length: int, origin: range | None) -> int:
        if self._steps.tracer is None:
            return length
        start += self._offset
        return self._steps.tracer.name(length, start, start + length, origin)

    # Building one collective from others

    def run(self, operation: str, name: str | None = None) -> None:
        """Add the steps of another algorithm: by default, the configured one."""
        self.planner.run(self, operation, name)

    def rooted_at(self, root: int) -> Schedule:
        """The same call with another root."""
        self._check(root)
        view = self._view()
        view.root = root
        return view

    def among(self, members: Sequence[int], rank: int, root: int = 0) -> Schedule:
        """The call on the ranks ``members``, of which this one is number ``rank``."""
        view = self._view()
        view._outer, view._members = self, members
        view._count = self.count
        view._counts = None
        view.size = len(members)
        view._check(rank)
        view.rank = rank
        return view.rooted_at(root)

    def part(self, start: int, stop: int) -> Schedule:
        """The call on the elements from ``start`` up to ``stop`` alone."""
        view = self._view()
        view._offset = self._offset + start * self.type_size
        view._count = stop - start
        view._counts = None
        return view

    def in_bytes(self) -> Schedule:
        """The call with bytes for elements, so that it can be cut anywhere."""
        view = self.part(0, self.count * self.type_size)
        view.type_size = 1
        return view

    def in_blocks(self, block_count: int, exchange: bool = False) -> Schedule:
        """The vector as equal blocks, for a gather or, with ``exchange``, an alltoall.

        The blocks may reach past the end of the vector, which pads it.
        """
        view = self.part(0, block_count * self.size)
        view.block_count = block_count
        view._own = block_count * self.type_size
        view._is_exchange = exchange
        return view

    def _view(self) -> Schedule:
        view: Schedule = Schedule.__new__(Schedule)
        view.rank, view.size, view.root = self.rank, self.size, self.root
        view.planner, view._steps, view._hosts = self.planner, self._steps, self._hosts
        view.type_size, view.block_count = self.type_size, self.block_count
        view._outer, view._members = self._outer, self._members
        view._counts, view._displacements = self._counts, self._displacements
        view._count, view._offset = self._count, self._offset
        view._own, view._is_exchange = self._own, self._is_exchange
        return view

    def __init__(self) -> None:
        raise TypeError("schedules are made by a Planner")


def _only(rank: int) -> range:
    return range(rank, rank + 1)


def build(
    planner: Planner,
    call: Collective,
    rank: int,
    hosts: Sequence[int],
    tracer: Tracer | None = None,
) -> Program:
    """Return the steps that the planner's algorithm writes for one rank."""
    steps: Steps = Steps.__new__(Steps)
    steps.program = Program.__new__(Program)
    steps.tracer = tracer
    comm: Schedule = Schedule.__new__(Schedule)
    comm._steps, comm.planner, comm._hosts = steps, planner, hosts
    comm.rank, comm.size, comm.root = rank, len(hosts), call.root
    comm._check(rank)
    comm._check(comm.root)
    _lay_out(comm, call)
    planner.run(comm, call.operation, None)
    if steps.program.length > 64:
        steps.program.reserve(0)  # the engine keeps plans, so give back the slack
    return steps.program


def _lay_out(comm: Schedule, call: Collective) -> None:
    """Describe the data by the arguments that are significant on this rank."""
    operation, _, count, recv_count, type_size, recv_size, send_counts, counts = call
    comm._offset = 0
    comm._own = count * type_size
    comm._is_exchange = operation in ("alltoall", "alltoallv")
    is_root = comm.rank == comm.root
    gathers_in_place = operation == "gather" and is_root and count == 0
    if gathers_in_place or (operation == "scatter" and not is_root):
        count, type_size = recv_count, recv_size
    elif operation in ("scatterv", "alltoallv"):
        comm._counts = send_counts
    elif operation in ("gatherv", "allgatherv", "reduce_scatter"):
        comm._counts, type_size = counts, recv_size
    comm.type_size = type_size
    comm._count = comm.block_count = count
    if operation in ("gather", "scatter", "allgather", "alltoall"):
        comm._count = count * comm.size
