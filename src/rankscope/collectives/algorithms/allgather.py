"""Gathers whose result reaches every rank, with equal blocks or not."""

from collections.abc import Iterator
from itertools import zip_longest

from rankscope.collectives.algorithms import patterns
from rankscope.collectives.algorithms.segments import check_segment_count, elements_in
from rankscope.collectives.registry import POWER_OF_TWO, Need, algorithm
from rankscope.collectives.schedule import Schedule

_EVEN = Need("an even rank count", lambda comm: comm.size % 2 == 0)


@algorithm("allgather", "default")
@algorithm("allgatherv", "default")
def flat(comm: Schedule) -> None:
    """Every rank exchanges with every other at once."""
    own = comm.own
    for peer in comm.others:
        comm.isend(peer, own)
        comm.irecv(peer)
    comm.waitall()


@algorithm("allgather")
def spreading_simple(comm: Schedule) -> None:
    """The same, but each rank starts with the next one."""
    peers = [comm.neighbour(distance) for distance in range(1, comm.size)]
    comm.irecv_each(peers)
    comm.isend_each(peers, comm.own)
    comm.waitall()


@algorithm("allgather", needs=POWER_OF_TWO, otherwise="ring")
@algorithm("allgatherv", needs=POWER_OF_TWO, otherwise="ring")
def pair(comm: Schedule) -> None:
    """In step i, exchange one's own block with rank XOR i."""
    for to, source in patterns.xor_partners(comm):
        comm.sendrecv(to, source, comm.own)


@algorithm("allgather", "ring")
@algorithm("allgatherv", "ring")
def pairwise(comm: Schedule) -> None:
    """In step i, send one's own block i places on."""
    for to, source in patterns.shifted_partners(comm):
        comm.sendrecv(to, source, comm.own)


@algorithm("allgather", "NTSLR")
def neighbour_ring(comm: Schedule) -> None:
    """Blocks go round a ring, from neighbour to neighbour."""
    patterns.ring(comm, comm.block, comm.rank)


@algorithm("allgather", "NTSLR_NB")
def preposted_ring(comm: Schedule) -> None:
    """NTSLR, with every receive posted first."""
    requests = [comm.irecv(comm.neighbour(-1)) for _ in range(comm.size - 1)]
    for step, receiving in enumerate(requests):
        sending = comm.isend(comm.neighbour(1), comm.block(comm.neighbour(-step)))
        comm.wait(receiving)
        comm.wait(sending)


@algorithm("allgatherv", "mpich_ring")
def segmented_ring(comm: Schedule) -> None:
    """Blocks go round a ring in segments of at least 256 KiB, skipping empty ones."""
    length = max(min(comm.counts), elements_in(comm, 262144))
    check_segment_count(comm, comm.count // length)

    def segments_from(first: int) -> Iterator[int]:
        for step in range(comm.size - 1):
            block = (first - step) % comm.size
            start, stop = comm.displacement(block), comm.displacement(block + 1)
            for at in range(start, max(stop, start + 1), length):
                yield comm.elements(at, min(at + length, stop))

    right, left = comm.neighbour(1), comm.neighbour(-1)
    for out, expected in zip_longest(segments_from(comm.rank), segments_from(left)):
        if out and expected:
            comm.sendrecv(right, left, out)
        elif out:
            comm.send(right, out)
        elif expected:
            comm.recv(left)


@algorithm("allgather", "bruck")
@algorithm("allgatherv", "ompi_bruck")
def bruck(comm: Schedule) -> None:
    """Bruck's: send all that is held 1, 2, 4... places back."""
    for distance in patterns.powers_of_two(comm.size):
        held = comm.blocks(comm.rank, min(distance, comm.size - distance))
        comm.sendrecv(comm.neighbour(-distance), comm.neighbour(distance), held)


@algorithm("allgather", "rdb")
def recursive_doubling(comm: Schedule) -> None:
    """Recursive doubling: pairs at distances 1, 2, 4... exchange all that they hold."""
    patterns.recursive_doubling(comm, comm.blocks)


@algorithm("allgatherv")
def mpich_rdb(comm: Schedule) -> None:
    """Recursive doubling: pairs at distances 1, 2, 4... exchange all that they hold."""
    if comm.count:
        recursive_doubling(comm)


@algorithm("allgather", "rhv", needs=POWER_OF_TWO, otherwise="rdb")
def recursive_halving(comm: Schedule) -> None:
    """Like rdb, but the distance halves as the messages double."""
    mirror = patterns.mirrored(comm.rank, comm.size)
    comm.sendrecv(mirror, mirror, comm.own)
    for held in patterns.powers_of_two(comm.size):
        partner = comm.rank ^ comm.size // 2 // held
        comm.sendrecv(partner, partner, comm.blocks(mirror & -held, held))


@algorithm("allgather", "ompi_neighborexchange", needs=_EVEN, otherwise="ring")
@algorithm("allgatherv", "ompi_neighborexchange", needs=_EVEN, otherwise="ring")
def neighbour_exchange(comm: Schedule) -> None:
    """Exchange two blocks with the left and the right neighbour in turn."""
    data = comm.own
    for step in range(comm.size // 2):
        side = -1 if (comm.rank + step) % 2 else 1
        comm.sendrecv(comm.neighbour(side), comm.neighbour(side), data)
        data = comm.blocks((comm.rank & -2) + 2 * side * ((step + 1) // 2), 2)


@algorithm("allgather", "GB")
def gather_then_bcast(comm: Schedule) -> None:
    """The configured gather to rank 0, then the configured bcast."""
    comm.run("gather")
    comm.run("bcast")


@algorithm("allgatherv", "GB")
def gatherv_then_bcast(comm: Schedule) -> None:
    """gatherv to rank 0, then the configured bcast."""
    comm.run("gatherv")
    comm.run("bcast")
