"""Prove one call right: follow its data, and compare the end with MPI's promise."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

from rankscope.collectives.follower import Flaw, Follower, Rank, cuts_of, named
from rankscope.collectives.payload import Tracer
from rankscope.collectives.planner import Planner
from rankscope.collectives.schedule import build
from rankscope.errors import InputError
from rankscope.trace.collective import Collective

MAX_STEPS = 500_000
_REDUCTIONS = ("reduce", "allreduce", "reduce_scatter", "scan", "exscan")
_EXCHANGES = ("alltoall", "alltoallv")


class Message(NamedTuple):
    round: int  # from 1: the longest chain of messages that ends with this one
    sender: int
    receiver: int
    size: int


def follow(
    planner: Planner, calls: Sequence[Collective], hosts: Sequence[int]
) -> Iterator[Message]:
    """Run one call, given each rank's arguments. Return its messages, or raise Flaw."""
    run = _Run(planner, calls, hosts)
    kind = run.operation in _REDUCTIONS, run.operation in _EXCHANGES
    follower = Follower(run.ranks, run.cell_at, run.describe, *kind)
    follower.run()
    run.check_results()
    return starmap(Message, follower.messages)


class _Run:
    def __init__(
        self, planner: Planner, calls: Sequence[Collective], hosts: Sequence[int]
    ) -> None:
        self.calls = calls
        self.operation, self.root = calls[0].operation, calls[0].root
        self.size = len(calls)
        self.bounds = _block_bounds(calls[self.root], self.size)
        cuts, steps, schedules = set(self.bounds), 0, []
        for rank, block in enumerate(pairwise(self.bounds)):
            tracer = Tracer(*block)
            program = build(planner, calls[rank], rank, hosts, tracer)
            steps += len(program)
            if steps > MAX_STEPS:
                cause = f"the call has over {MAX_STEPS:,} steps, too many to follow"
                raise InputError(cause, "Take fewer ranks or a shorter vector.")
            cuts |= cuts_of(tracer.payloads)
            schedules.append((program, tracer.payloads))
        self.cuts = sorted(cuts)
        self.cell_at = {cut: cell for cell, cut in enumerate(self.cuts)}
        self.ranks = [
            Rank(rank, *schedule, self._held_at_start(rank))
            for rank, schedule in enumerate(schedules)
        ]

    def _cells(self, start: int, stop: int) -> range:
        return range(self.cell_at[start], self.cell_at[stop])

    def _cells_of_block(self, block: int) -> range:
        return self._cells(self.bounds[block], self.bounds[block + 1])

    def _held_at_start(self, rank: int) -> list[int]:
        if self.operation == "barrier":
            return []
        own = range(len(self.cuts))
        if "gather" in self.operation:
            own = self._cells_of_block(rank)
        elif self.operation in ("bcast", "scatter", "scatterv") and rank != self.root:
            own = range(0)
        held = [0] * len(self.cuts)
        held[own.start : own.stop] = [1 << rank] * len(own)
        return held

    def describe(self, cell: int) -> str:
        start, stop = self.cuts[cell], self.cuts[cell + 1]
        if self.operation == "alltoallv":
            return f"the bytes for rank {start}"
        return f"bytes {start} to {stop - 1}"

    def check_results(self) -> None:
        everyone = (1 << self.size) - 1
        for rank, state in enumerate(self.ranks):
            if self.operation == "barrier" and state.entered != everyone:
                early = named(everyone & ~state.entered)
                raise Flaw(f"rank {rank} may leave before {early} entered")
            result = state.from_others if self.operation == "exscan" else state.held
            for cells, due in self._promises(rank):
                for cell in cells:
                    if result[cell] != due:
                        self._compare(rank, cell, result[cell], due)

    def _compare(self, rank: int, cell: int, result: int, due: int) -> None:
        if due & ~result:
            lacking = f"{self.describe(cell)} of {named(due & ~result)}"
            raise Flaw(f"rank {rank} ends without {lacking}")
        if self.operation in _REDUCTIONS:
            surplus = f"{self.describe(cell)} of {named(result & ~due)}"
            raise Flaw(f"rank {rank}'s result wrongly includes {surplus}")

    @cached_property
    def _gathered(self) -> list[tuple[range, int]]:
        return [(self._cells_of_block(rank), 1 << rank) for rank in range(self.size)]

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
                return self._gathered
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
