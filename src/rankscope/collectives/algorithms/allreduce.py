"""Reductions whose result reaches every rank."""

from functools import partial

from rankscope.collectives.algorithms import bcast, reduce
from rankscope.collectives.algorithms.patterns import (
    Fold,
    halvings,
    overlapped_ring,
    powers_of_two,
    ring,
    shares,
)
from rankscope.collectives.algorithms.segments import check_segment_count, elements_in
from rankscope.collectives.algorithms.trees import even_cut
from rankscope.collectives.registry import POWER_OF_TWO, Need, algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("allreduce", "default")
def flat_then_binomial(comm: Schedule) -> None:
    """A flat reduce to rank 0, then a binomial bcast."""
    reduce.flat(comm)
    bcast.binomial(comm)


@algorithm("allreduce")
def redbcast(comm: Schedule) -> None:
    """The configured reduce to rank 0, then the configured bcast."""
    comm.run("reduce")
    comm.run("bcast")


@algorithm("allreduce", "rdb")
def recursive_doubling(comm: Schedule) -> None:
    """Recursive doubling: pairs at distances 1, 2, 4... exchange the whole vector."""
    fold = Fold(comm)
    if fold.is_working:
        for distance in powers_of_two(fold.workers):
            partner = fold.rank(fold.number ^ distance)
            comm.sendrecv(partner, partner, comm.vector)
    fold.unfold(comm, comm.vector)


@algorithm("allreduce", "rab_rdb")
def rabenseifner(comm: Schedule) -> None:
    """Rabenseifner's: reduce-scatter by halving, then allgather by doubling."""
    fold = Fold(comm)
    if fold.is_working:
        share = shares(comm, fold.workers)
        steps = list(halvings(fold.number, fold.workers, powers_of_two(fold.workers)))
        for partner, _, given in steps:
            comm.sendrecv(fold.rank(partner), fold.rank(partner), share(given))
        for partner, kept, _ in reversed(steps):
            comm.sendrecv(fold.rank(partner), fold.rank(partner), share(kept))
    fold.unfold(comm, comm.vector)


@algorithm("allreduce")
def mvapich2_rs(comm: Schedule) -> None:
    """rab_rdb, or rdb if the vector is too short to halve."""
    if comm.count.bit_length() >= comm.size.bit_length():
        rabenseifner(comm)
    elif comm.count:
        recursive_doubling(comm)


_ELEMENT_PER_RANK = Need("an element per rank", lambda comm: comm.count >= comm.size)


@algorithm("allreduce", "lr", needs=_ELEMENT_PER_RANK, otherwise="redbcast")
def logical_ring(comm: Schedule) -> None:
    """Equal blocks go round a ring twice: to be reduced, then to be shared."""
    equal = comm.in_blocks(comm.count // comm.size)
    ring(comm, equal.block, comm.rank - 1)
    ring(comm, equal.block, comm.rank)
    if equal.count < comm.count:
        comm.part(equal.count, comm.count).run("allreduce")


@algorithm("allreduce", needs=_ELEMENT_PER_RANK, otherwise="redbcast")
def ompi_ring_segmented(comm: Schedule) -> None:
    """lr, but blocks of over 1 MiB are reduced one segment at a time."""
    per_phase = comm.size * elements_in(comm, 1 << 20)
    phases, remainder = divmod(comm.count, per_phase)
    if phases == 0:
        logical_ring(comm)
        return
    phases += remainder > per_phase // 2
    check_segment_count(comm, phases * comm.size)

    def segment(block: int, phase: int = 0, phases: int = 1) -> int:
        start = even_cut(comm.count, comm.size, block)
        length = even_cut(comm.count, comm.size, block + 1) - start
        first, last = (even_cut(length, phases, at) for at in (phase, phase + 1))
        return comm.elements(start + first, start + last)

    for phase in range(phases):
        overlapped_ring(comm, partial(segment, phase=phase, phases=phases), comm.rank)
    ring(comm, segment, comm.rank + 1)


@algorithm("allreduce", needs=POWER_OF_TWO, otherwise="rab_rdb")
def rab1(comm: Schedule) -> None:
    """Reduce-scatter by halving, then the configured allgather."""
    padded = comm.in_blocks(-(-comm.count // comm.size))
    distances = reversed(powers_of_two(comm.size))
    for partner, _, given in halvings(comm.rank, comm.size, distances):
        comm.sendrecv(partner, partner, padded.blocks(given.start, len(given)))
    padded.run("allgather")


@algorithm("allreduce")
def rab2(comm: Schedule) -> None:
    """The configured alltoall, then the configured allgather."""
    is_short = 0 < comm.count < comm.size
    length = comm.size if is_short else -(-comm.count // comm.size)
    comm.in_blocks(length, exchange=True).run("alltoall")
    comm.in_blocks(length).run("allgather")
