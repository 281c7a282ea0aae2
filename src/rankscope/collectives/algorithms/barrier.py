"""Barriers. Their messages are empty unless a size is given."""

from rankscope.collectives.algorithms.patterns import powers_of_two
from rankscope.collectives.algorithms.trees import knomial, links, nary
from rankscope.collectives.registry import Need, algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("barrier", "ompi_basic_linear", "default")
def linear(comm: Schedule) -> None:
    """Everyone reports to rank 0, which then releases everyone."""
    if comm.rank == 0:
        comm.irecv_each(comm.others)
        comm.waitall()
        comm.isend_each(comm.others)
        comm.waitall()
    else:
        comm.send(0)
        comm.recv(0)


@algorithm("barrier", "ompi_tree")
def binomial(comm: Schedule) -> None:
    """Up a binomial tree, then down."""
    parents, children = links(comm, knomial)
    for child in children:
        comm.recv(child)
    for parent in parents:
        comm.send(parent)
        comm.recv(parent)
    for child in reversed(children):
        comm.send(child)


@algorithm("barrier")
def nary_tree(comm: Schedule) -> None:
    """One byte up a tree of any arity, and one byte down."""
    parents, children = links(comm, nary, comm.planner.arity)
    comm.irecv_each(children)
    comm.waitall()
    for parent in parents:
        comm.send(parent, 1)
        comm.recv(parent)
    comm.isend_each(children, 1)
    comm.waitall()


@algorithm("barrier", "ompi_bruck")
def dissemination(comm: Schedule) -> None:
    """Each rank signals the ranks 1, 2, 4... places on."""
    for distance in powers_of_two(comm.size):
        comm.sendrecv(comm.neighbour(distance), comm.neighbour(-distance))


@algorithm("barrier", "ompi_recursivedoubling", "mvapich2_pair")
def recursive_doubling(comm: Schedule) -> None:
    """Pairs meet at distances 1, 2, 4...; ranks past a power of two use a stand-in."""
    workers = 1 << comm.size.bit_length() - 1
    twin = comm.rank ^ workers
    if comm.rank >= workers:
        comm.sendrecv(twin, twin)
        return
    if twin < comm.size:
        comm.recv(twin)
    for distance in powers_of_two(workers):
        comm.sendrecv(comm.rank ^ distance, comm.rank ^ distance)
    if twin < comm.size:
        comm.send(twin)


@algorithm(
    "barrier",
    "ompi_two_procs",
    needs=Need("two ranks", lambda comm: comm.size == 2),
    otherwise="ompi_recursivedoubling",
)
def two_ranks(comm: Schedule) -> None:
    """One exchange."""
    comm.sendrecv(comm.rank ^ 1, comm.rank ^ 1)


@algorithm("barrier", "ompi_doublering")
def double_ring(comm: Schedule) -> None:
    """A token goes twice round the ring."""
    if comm.size == 1:
        return
    for _ in range(2):
        if comm.rank > 0:
            comm.recv(comm.neighbour(-1))
        comm.send(comm.neighbour(1))
        if comm.rank == 0:
            comm.recv(comm.neighbour(-1))
