"""Reductions to one root. Arithmetic is free: a trace charges it afterwards."""

from rankscope.collectives.algorithms.patterns import (
    Fold,
    halvings,
    powers_of_two,
    shares,
)
from rankscope.collectives.algorithms.segments import (
    arriving,
    elements_in,
    segments,
    stream,
)
from rankscope.collectives.algorithms.trees import (
    Links,
    chains,
    in_order_binary,
    interleaved_binary,
    knomial,
    links,
)
from rankscope.collectives.registry import algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("reduce", "default")
def flat(comm: Schedule) -> None:
    """The root receives from everyone at once."""
    if comm.rank == comm.root:
        comm.irecv_each(comm.others)
    else:
        comm.isend(comm.root, comm.vector)
    comm.waitall()


@algorithm("reduce", "ompi_basic_linear", "flat_tree")
def linear(comm: Schedule) -> None:
    """The root receives from one rank after another, from the last down."""
    if comm.rank == comm.root:
        for peer in reversed(comm.others):
            comm.recv(peer)
    else:
        comm.send(comm.root, comm.vector)


@algorithm("reduce")
def binomial(comm: Schedule) -> None:
    """Up a binomial tree."""
    if comm.count == 0:
        return
    parents, children = links(comm, knomial)
    for child in children:
        comm.recv(child)
    for parent in parents:
        comm.send(parent, comm.vector)


@algorithm("reduce", "mvapich2_knomial")
def four_nomial(comm: Schedule) -> None:
    """Up a 4-nomial tree, receiving from all children at once."""
    if comm.count == 0:
        return
    parents, children = links(comm, knomial, 4)
    comm.irecv_each(children)
    comm.waitall()
    comm.isend_each(parents, comm.vector)
    comm.waitall()


@algorithm("reduce", "NTSL")
def streamed_chain(comm: Schedule) -> None:
    """8 KiB segments stream along a chain to the root."""
    node = comm.relative_rank
    sources = [comm.neighbour(1)] if node < comm.size - 1 else []
    targets = [comm.neighbour(-1)] if node > 0 else []
    covered = stream(comm, sources, targets, elements_in(comm, 8192))
    if covered < comm.count:
        flat(comm.part(covered, comm.count))


def _pipelined(comm: Schedule, tree: Links, segment_size: int) -> None:
    """Open MPI's reduction up any tree: a segment moves on once it is complete."""
    parents, children = tree
    length = elements_in(comm, segment_size) if segment_size else comm.count
    for piece in arriving(comm, children, segments(comm, length), ahead=1):
        for parent in parents:
            comm.send(parent, piece)


def binomial_segment_size(ranks: int, size: int) -> int:
    """Open MPI's fit to the rank count and the vector's bytes; 0 is no cut."""
    is_short = size < (20480 if ranks < 8 else 2048)
    return 1024 if not is_short and ranks > 0.6016 / 1024 * size + 1.3496 else 0


def pipeline_segment_size(ranks: int, size: int) -> int:
    if ranks > 0.0410 / 1024 * size + 9.7128:
        return 1024
    return 32768 if ranks > 0.0033 / 1024 * size + 1.6761 else 65536


def chain_count(ranks: int) -> int:
    return min(ranks // 2, 32)


@algorithm("reduce")
def ompi_binomial(comm: Schedule) -> None:
    """Up a binomial tree; vectors of middle size go in 1 KiB segments."""
    segment_size = binomial_segment_size(comm.size, comm.vector)
    _pipelined(comm, links(comm, knomial), segment_size)


@algorithm("reduce")
def ompi_binary(comm: Schedule) -> None:
    """Up a binary tree, in 32 KiB segments."""
    _pipelined(comm, links(comm, interleaved_binary), 32768)


@algorithm("reduce")
def ompi_chain(comm: Schedule) -> None:
    """Along up to 32 chains, in 64 KiB segments."""
    _pipelined(comm, links(comm, chains, chain_count(comm.size)), 65536)


@algorithm("reduce")
def ompi_pipeline(comm: Schedule) -> None:
    """Along one chain, in segments of 1 to 64 KiB."""
    segment_size = pipeline_segment_size(comm.size, comm.vector)
    _pipelined(comm, links(comm, chains, 1), segment_size)


@algorithm("reduce")
def ompi_in_order_binary(comm: Schedule) -> None:
    """Up a binary tree that keeps rank order, to the last rank and on to the root."""
    _pipelined(comm, in_order_binary(comm.rank, comm.size), 0)
    last = comm.size - 1
    if comm.rank == last != comm.root:
        comm.send(comm.root, comm.vector)
    elif comm.rank == comm.root != last:
        comm.recv(last)


@algorithm("reduce")
def scatter_gather(comm: Schedule) -> None:
    """Rabenseifner's: reduce-scatter by halving, then gather at the root."""
    if comm.count == 0:
        return
    comm = comm.part(0, max(comm.count, comm.size))  # a short vector is padded
    fold = Fold(comm, odd_ranks_work=False)
    share = shares(comm, fold.workers)
    distances = powers_of_two(fold.workers)
    if fold.is_working:
        for partner, _, given in halvings(fold.number, fold.workers, distances):
            comm.sendrecv(fold.rank(partner), fold.rank(partner), share(given))

    number, target = fold.number, fold.number_of(comm.root)
    if fold.rank(target) != comm.root:  # the root sat out, so it replaces worker 0
        target = 0
        if comm.rank == 0:
            comm.send(comm.root, share(range(1)))
            return
        if comm.rank == comm.root:
            comm.recv(0)
            number = 0
    if not fold.is_working and comm.rank != comm.root:
        return
    for partner, kept, _ in reversed(list(halvings(number, fold.workers, distances))):
        peer = comm.root if partner == target else fold.rank(partner)
        if partner ^ target < number ^ target:
            comm.send(peer, share(kept))
            return
        comm.recv(peer)
