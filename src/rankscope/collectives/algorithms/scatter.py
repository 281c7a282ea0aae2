"""Scatters from one root."""

from rankscope.collectives.algorithms.trees import binomial_subtree, knomial
from rankscope.collectives.registry import algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("scatter", "ompi_linear_nb", "default")
@algorithm("scatterv", "default")
def flat(comm: Schedule) -> None:
    """The root sends to everyone at once."""
    if comm.rank == comm.root:
        comm.isend_blocks(comm.others)
        comm.waitall()
    else:
        comm.recv(comm.root)


@algorithm("scatter", "ompi_basic_linear")
def linear(comm: Schedule) -> None:
    """The root sends to one rank after another."""
    if comm.rank == comm.root:
        for peer in comm.others:
            comm.send(peer, comm.block(peer))
    else:
        comm.recv(comm.root)


@algorithm("scatter", "ompi_binomial")
def binomial(comm: Schedule) -> None:
    """Down a binomial tree; a message holds the blocks of a whole subtree."""
    parents, children = knomial(comm.relative_rank, comm.size)
    for parent in parents:
        comm.recv(comm.absolute(parent))
    for child in children:
        peer = comm.absolute(child)
        comm.send(peer, comm.blocks(peer, binomial_subtree(child, comm.size)))
