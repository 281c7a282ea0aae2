"""Broadcasts: trees for short vectors; pipelines and scatters for long ones."""

from rankscope.collectives.algorithms.patterns import recursive_doubling, ring
from rankscope.collectives.algorithms.segments import (
    arriving,
    elements_in,
    segments,
    stream,
)
from rankscope.collectives.algorithms.trees import (
    binomial_subtree,
    interleaved_binary,
    knomial,
    links,
    nary,
)
from rankscope.collectives.registry import Need, algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("bcast", "binomial_tree", "default")
def binomial(comm: Schedule) -> None:
    """Down a binomial tree, to the farthest child first."""
    parents, children = links(comm, knomial)
    for parent in parents:
        comm.recv(parent)
    for child in reversed(children):
        comm.send(child, comm.vector)


@algorithm("bcast", "mvapich2_knomial_intra_node")
def four_nomial(comm: Schedule) -> None:
    """Down a 4-nomial tree, to the three children of a level at once."""
    parents, children = links(comm, knomial, 4)
    for parent in parents:
        comm.recv(parent)
    for level in reversed(range(0, len(children), 3)):
        comm.isend_each(children[level : level + 3], comm.vector)
        comm.waitall()


@algorithm("bcast")
def nary_tree(comm: Schedule) -> None:
    """Down a tree of any arity, to all children at once."""
    parents, children = links(comm, nary, comm.planner.arity)
    for parent in parents:
        comm.recv(parent)
    comm.isend_each(children, comm.vector)
    comm.waitall()


@algorithm("bcast")
def flattree(comm: Schedule) -> None:
    """The root sends to everyone at once."""
    if comm.rank == comm.root:
        comm.isend_each(comm.others, comm.vector)
        comm.waitall()
    else:
        comm.recv(comm.root)


@algorithm("bcast")
def flattree_pipeline(comm: Schedule) -> None:
    """The root sends 8 KiB segments to one rank after another."""
    length = elements_in(comm, 8192)
    if comm.count < length:
        flattree(comm)
    elif comm.rank == comm.root:
        pieces = segments(comm, length)
        for peer in comm.others:
            for piece in pieces:
                comm.send(peer, piece)
    else:
        comm.irecv_each([comm.root] * len(segments(comm, length)))
        comm.waitall()


def _stream_from_rank_0(comm: Schedule, arity: int) -> None:
    if comm.rank == comm.root != 0:
        comm.send(0, comm.vector)
    elif comm.rank == 0 != comm.root:
        comm.recv(comm.root)
    parents, children = nary(comm.rank, comm.size, arity)
    covered = stream(comm, parents, children, elements_in(comm, 8192))
    if covered < comm.count:
        comm.part(covered, comm.count).run("bcast")


@algorithm("bcast", "NTSL", "NTSL_Isend")
def streamed_chain(comm: Schedule) -> None:
    """8 KiB segments stream along a chain that starts at rank 0."""
    _stream_from_rank_0(comm, 1)


@algorithm("bcast", "NTSB")
def streamed_binary_tree(comm: Schedule) -> None:
    """8 KiB segments stream down a binary tree that starts at rank 0."""
    _stream_from_rank_0(comm, 2)


def pipeline_segment_size(ranks: int, size: int) -> int:
    """Open MPI's fit of the best segment to the rank count and the vector's bytes."""
    if ranks < 1.6134e-6 * size + 2.1102:
        return 128 << 10
    if ranks < 2.3679e-6 * size + 1.1787:
        return 64 << 10
    return 16 << 10 if ranks < 3.2118e-6 * size + 8.7936 else 128 << 10


@algorithm("bcast")
def ompi_pipeline(comm: Schedule) -> None:
    """Segments of 16 to 128 KiB move along a chain, one at a time."""
    parents, children = links(comm, nary, 1)
    length = elements_in(comm, pipeline_segment_size(comm.size, comm.vector))
    pieces = segments(comm, length)
    for piece in arriving(comm, parents, pieces, ahead=1):
        for child in children:
            comm.wait(comm.isend(child, piece))


def split_segment_size(size: int) -> int:
    return 1024 if size < 370728 else 8192


def _split_segment(comm: Schedule) -> int:
    return elements_in(comm, split_segment_size(comm.vector))


@algorithm(
    "bcast",
    needs=Need("two segments", lambda comm: comm.count >= 2 * _split_segment(comm)),
    otherwise="SMP_linear",
)
def ompi_split_bintree(comm: Schedule) -> None:
    """Each half goes down one side of a binary tree; then the two sides exchange."""
    middle = (comm.count + 1) // 2
    halves = comm.part(0, middle), comm.part(middle, comm.count)
    pieces = [segments(half, _split_segment(comm)) for half in halves]
    parents, children = links(comm, interleaved_binary)
    node, last = comm.relative_rank, comm.size - 1
    if node == 0:
        for index in range(len(pieces[0])):
            for child, of_side in zip(children, pieces, strict=False):
                if index < len(of_side):
                    comm.send(child, of_side[index])
        if last % 2:  # the last rank has no partner on the other side
            comm.send(comm.absolute(last), halves[1].vector)
        return
    side = 1 - node % 2
    for piece in arriving(comm, parents, pieces[side], ahead=1 if children else 0):
        for child in children:
            comm.send(child, piece)
    if node == last and side == 0:
        comm.recv(comm.root)
    else:
        partner = comm.neighbour(-1 if side else 1)
        comm.sendrecv(partner, partner, halves[side].vector)


class _Scattered:
    """Scatters equal pieces of the bytes down a binomial tree, skipping empty ones."""

    def __init__(self, comm: Schedule) -> None:
        self._bytes = comm.in_bytes()
        self._length = -(-self._bytes.count // comm.size)
        node = comm.relative_rank
        parents, children = knomial(node, comm.size)
        if parents and self.pieces(node):
            comm.recv(comm.absolute(parents[0]))
        for child in reversed(children):
            if data := self.pieces(child, binomial_subtree(child, comm.size)):
                comm.send(comm.absolute(child), data)

    def pieces(self, first: int, number: int = 1) -> int:
        start = first * self._length
        return self._bytes.elements(start, start + number * self._length)


@algorithm("bcast", "scatter_LR_allgather")
def scatter_ring(comm: Schedule) -> None:
    """Scatter the vector, then pass the pieces round a ring."""
    ring(comm, _Scattered(comm).pieces, comm.relative_rank)


@algorithm("bcast", "scatter_rdb_allgather")
def scatter_doubling(comm: Schedule) -> None:
    """Scatter the vector, then gather the pieces everywhere by recursive doubling."""
    if comm.vector:
        recursive_doubling(comm, _Scattered(comm).pieces)
