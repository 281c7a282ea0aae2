"""Reductions that leave each rank with its own block of the result."""

from rankscope.collectives.algorithms import reduce
from rankscope.collectives.algorithms.patterns import (
    Fold,
    halvings,
    mirrored,
    overlapped_ring,
    powers_of_two,
    recursive_doubling,
    shifted_partners,
)
from rankscope.collectives.registry import POWER_OF_TWO, algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("reduce_scatter", selects=True)
def default(comm: Schedule) -> str:
    """reduce_scatterv if the blocks are equal, else MPICH's choice."""
    counts = comm.counts
    return "reduce_scatterv" if counts.count(counts[0]) == comm.size else "mpich"


@algorithm("reduce_scatter")
def reduce_scatterv(comm: Schedule) -> None:
    """A flat reduce to rank 0, then scatterv."""
    reduce.flat(comm)
    comm.run("scatterv")


@algorithm("reduce_scatter", "mpich_pair")
def pairwise(comm: Schedule) -> None:
    """In step i, send its block to the rank i places on."""
    if comm.count:
        for to, source in shifted_partners(comm):
            comm.sendrecv(to, source, comm.block(to))


@algorithm("reduce_scatter", "ompi_ring")
def ring(comm: Schedule) -> None:
    """Each block goes round a ring, and ends at its owner."""
    overlapped_ring(comm, comm.block, comm.rank - 1)


@algorithm("reduce_scatter", "mpich_rdb")
def doubling(comm: Schedule) -> None:
    """Recursive doubling of all the blocks that belong outside one's own group."""

    def outside(first: int, number: int) -> int:
        return comm.blocks(first + number, comm.size - number)

    recursive_doubling(comm, outside)


@algorithm("reduce_scatter", needs=POWER_OF_TWO, otherwise="mpich_rdb")
def mpich_noncomm(comm: Schedule) -> None:
    """Recursive halving that starts with the nearest rank, which keeps rank order."""
    for distance in powers_of_two(comm.size):
        partner, period = comm.rank ^ distance, 2 * distance
        theirs = range(partner % period, comm.size, period)
        comm.sendrecv(partner, partner, sum(map(comm.block, theirs)))


def _blocks_of(comm: Schedule, fold: Fold, workers: range) -> int:
    """Name the blocks of the ranks that these workers stand for."""
    first = fold.first_rank(workers.start)
    return comm.blocks(first, fold.first_rank(workers.stop) - first)


@algorithm("reduce_scatter", "ompi_basic_recursivehalving")
def recursive_halving(comm: Schedule) -> None:
    """Recursive halving that starts with the farthest rank, skipping empty messages."""
    if comm.count == 0:
        return
    fold = Fold(comm)
    if fold.is_working:
        distances = reversed(powers_of_two(fold.workers))
        for partner, kept, given in halvings(fold.number, fold.workers, distances):
            peer = fold.rank(partner)
            if _blocks_of(comm, fold, kept):
                comm.irecv(peer)
            if data := _blocks_of(comm, fold, given):
                comm.send(peer, data)
            comm.waitall()
    if data := comm.block(comm.rank & -2):
        fold.unfold(comm, data)


@algorithm("reduce_scatter", "ompi_butterfly")
def butterfly(comm: Schedule) -> None:
    """Recursive halving that starts with the nearest rank, then a final exchange."""
    fold = Fold(comm)
    mirror = mirrored(fold.number, fold.workers)  # whose blocks this worker ends with
    owner = fold.rank(mirror)
    if not fold.is_working:
        comm.recv(owner)
        return
    distances = powers_of_two(fold.workers)
    for partner, _, given in halvings(fold.number, fold.workers, distances):
        peer = fold.rank(partner)
        comm.sendrecv(peer, peer, _blocks_of(comm, fold, given))
    if mirror < fold.pairs:
        comm.send(owner - 1, comm.block(owner - 1))
    comm.sendrecv(owner, owner, comm.block(owner))
