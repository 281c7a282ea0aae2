"""Gathers to one root."""

from rankscope.collectives.algorithms.segments import elements_in
from rankscope.collectives.algorithms.trees import binomial_subtree, knomial, links
from rankscope.collectives.registry import algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("gather", "default")
@algorithm("gatherv", "default")
def flat(comm: Schedule) -> None:
    """The root receives from everyone at once."""
    if comm.rank == comm.root:
        comm.irecv_each(comm.others)
    else:
        comm.isend(comm.root, comm.own)
    comm.waitall()


@algorithm("gather", "ompi_basic_linear")
def linear(comm: Schedule) -> None:
    """The root receives from one rank after another."""
    if comm.rank == comm.root:
        for peer in comm.others:
            comm.recv(peer)
    else:
        comm.send(comm.root, comm.own)


@algorithm("gather", "ompi_binomial")
def binomial(comm: Schedule) -> None:
    """Up a binomial tree; a message holds the blocks of a whole subtree."""
    parents, children = links(comm, knomial)
    for child in children:
        comm.recv(child)
    for parent in parents:
        subtree = binomial_subtree(comm.relative_rank, comm.size)
        comm.send(parent, comm.blocks(comm.rank, subtree))


def first_segment_size(block: int) -> int:
    return 32768 if block > 92160 else 1024


@algorithm("gather", "ompi_linear_sync")
def synchronised(comm: Schedule) -> None:
    """The root calls on each rank in turn, and moves on after a first segment."""
    if comm.rank == comm.root:
        for peer in comm.others:
            first = comm.irecv(peer)
            comm.send(peer)
            comm.irecv(peer)
            comm.wait(first)
        comm.waitall()
        return
    start, stop = comm.displacement(comm.rank), comm.displacement(comm.rank + 1)
    cut = min(start + elements_in(comm, first_segment_size(comm.own)), stop)
    comm.recv(comm.root)
    comm.send(comm.root, comm.elements(start, cut))
    comm.send(comm.root, comm.elements(cut, stop))
