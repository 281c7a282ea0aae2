"""Exchanges that several collectives share: pairs, rings, doubling and halving."""

from collections.abc import Callable, Iterable, Iterator

from rankscope.collectives.schedule import Schedule


def powers_of_two(limit: int) -> list[int]:
    """Return 1, 2, 4 and so on, below ``limit``."""
    return [1 << bit for bit in range((limit - 1).bit_length())]


def mirrored(number: int, size: int) -> int:
    """Reverse the bits of a number below ``size``, which is a power of two."""
    return sum(size // 2 // bit for bit in powers_of_two(size) if number & bit)


def xor_partners(comm: Schedule) -> Iterator[tuple[int, int]]:
    """Yield (to, source) for each step in which ranks meet two by two."""
    for step in range(1, comm.size):
        yield comm.rank ^ step, comm.rank ^ step


def shifted_partners(comm: Schedule) -> Iterator[tuple[int, int]]:
    """Yield (to, source) for each step, sending further round the ring each time."""
    for step in range(1, comm.size):
        yield comm.neighbour(step), comm.neighbour(-step)


def ring(comm: Schedule, piece: Callable[[int], int], first: int) -> None:
    """Pass pieces to the right: piece ``first``, then each one that came in."""
    right, left = comm.neighbour(1), comm.neighbour(-1)
    for step in range(comm.size - 1):
        comm.sendrecv(right, left, piece((first - step) % comm.size))


def overlapped_ring(comm: Schedule, piece: Callable[[int], int], first: int) -> None:
    """The same with blocking sends, and the next receive always posted."""
    right, left = comm.neighbour(1), comm.neighbour(-1)
    previous = None
    for step in range(comm.size - 1):
        request = comm.irecv(left)
        if previous is not None:
            comm.wait(previous)
        comm.send(right, piece((first - step) % comm.size))
        previous = request
    if previous is not None:
        comm.wait(previous)


def recursive_doubling(comm: Schedule, message: Callable[[int, int], int]) -> None:
    """Groups of 1, 2, 4... ranks exchange with the next group, rank by rank.

    ``message(first, number)`` is what each member of such a group sends, with ranks
    counted from the root.
    """
    node = comm.relative_rank
    for width in powers_of_two(comm.size):
        ours = node & -width
        theirs = ours ^ width
        if node ^ width < comm.size:
            partner = comm.absolute(node ^ width)
            comm.sendrecv(partner, partner, message(ours, min(width, comm.size - ours)))
        served = comm.size - theirs
        if 0 < served < width:
            _fill_holes(comm, width, served, comm.as_received(message(theirs, served)))


def _fill_holes(comm: Schedule, width: int, served: int, data: int) -> None:
    """Pass ``data`` from the ``served`` ranks that had a partner to their group."""
    node = comm.relative_rank
    for distance in reversed(powers_of_two(width)):
        lower, higher = node & ~distance, node | distance
        if lower % (2 * distance) < served <= higher % (2 * distance):
            if node == lower:
                comm.send(comm.absolute(higher), data)
            else:
                comm.recv(comm.absolute(lower))


class Fold:
    """Leaves a power of two of the ranks at work, by pairing off the first ones.

    In each of the ``pairs``, one rank hands its vector to the other and sits out. The
    workers are numbered in order; ``number`` is this rank's, or its stand-in's.
    """

    def __init__(self, comm: Schedule, odd_ranks_work: bool = True) -> None:
        self.workers = 1 << comm.size.bit_length() - 1
        self.pairs = comm.size - self.workers
        self._parity = int(odd_ranks_work)
        self.is_paired = comm.rank < 2 * self.pairs
        self.number = self.number_of(comm.rank)
        self.is_working = self.rank(self.number) == comm.rank
        if not self.is_working:
            comm.send(comm.rank ^ 1, comm.vector)
        elif self.is_paired:
            comm.recv(comm.rank ^ 1)

    def number_of(self, rank: int) -> int:
        return rank // 2 if rank < 2 * self.pairs else rank - self.pairs

    def first_rank(self, number: int) -> int:
        """Return the lowest rank that a worker stands for."""
        return number + min(number, self.pairs)

    def rank(self, number: int) -> int:
        return self.first_rank(number) + self._parity * (number < self.pairs)

    def unfold(self, comm: Schedule, data: int) -> None:
        """Hand the result to the rank that sat out."""
        if not self.is_working:
            comm.recv(comm.rank ^ 1)
        elif self.is_paired:
            comm.send(comm.rank ^ 1, data)


def halvings(
    number: int, pieces: int, distances: Iterable[int]
) -> Iterator[tuple[int, range, range]]:
    """Yield (partner, kept, given) as a worker halves its share of the pieces."""
    kept = range(pieces)
    for distance in distances:
        lower, upper = kept[: len(kept) // 2], kept[len(kept) // 2 :]
        kept, given = (upper, lower) if number & distance else (lower, upper)
        yield number ^ distance, kept, given


def shares(comm: Schedule, pieces: int) -> Callable[[range], int]:
    """Cut the vector into equal pieces, of which the last also takes the remainder."""
    length = comm.count // pieces

    def share(held: range) -> int:
        stop = comm.count if held.stop == pieces else held.stop * length
        return comm.elements(held.start * length, stop)

    return share
