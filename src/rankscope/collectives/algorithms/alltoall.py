"""Exchanges in which every rank has a block for every other."""

from collections.abc import Callable, Iterator
from itertools import product

from rankscope.collectives.algorithms.patterns import (
    powers_of_two,
    recursive_doubling,
    shifted_partners,
    xor_partners,
)
from rankscope.collectives.registry import POWER_OF_TWO, algorithm
from rankscope.collectives.schedule import Schedule

type Partners = Callable[[Schedule], Iterator[tuple[int, int]]]


@algorithm("alltoall", "default", selects=True)
def default(comm: Schedule) -> str:
    """Open MPI's choice."""
    return "ompi"


@algorithm("alltoall")
def basic_linear(comm: Schedule) -> None:
    """Post every receive and send at once, starting with the neighbours."""
    ring = [*range(comm.rank + 1, comm.size), *range(comm.rank)]
    comm.irecv_each(ring)
    comm.isend_blocks(reversed(ring))
    comm.waitall()


@algorithm("alltoallv", "ompi_basic_linear", "default")
def linear(comm: Schedule) -> None:
    """Post every receive and send at once, in rank order."""
    others = comm.others
    comm.irecv_each(others)
    comm.isend_blocks(others)
    comm.waitall()


def _four_at_a_time(comm: Schedule, first: int) -> None:
    for start in range(0, comm.size, 4):
        distances = range(max(start, first), min(start + 4, comm.size))
        comm.irecv_each([comm.neighbour(distance) for distance in distances])
        comm.isend_blocks([comm.neighbour(-distance) for distance in distances])
        comm.waitall()


@algorithm("alltoall")
def mvapich2_scatter_dest(comm: Schedule) -> None:
    """Four peers at a time, of which the first is oneself."""
    if comm.count:
        _four_at_a_time(comm, first=0)


@algorithm("alltoallv", "bruck")
def throttled(comm: Schedule) -> None:
    """Four peers at a time. Despite the name, no block is relayed."""
    _four_at_a_time(comm, first=1)


@algorithm("alltoall")
def bruck(comm: Schedule) -> None:
    """Bruck's: a block hops 1, 2, 4... places, as the bits of its distance say."""
    for hop in powers_of_two(comm.size):
        periods, rest = divmod(comm.size, 2 * hop)
        number = periods * hop + max(rest - hop, 0)
        data = comm.relayed(number, _hopping_blocks(comm, hop))
        comm.sendrecv(comm.neighbour(hop), comm.neighbour(-hop), data)


def _hopping_blocks(comm: Schedule, hop: int) -> Iterator[tuple[int, int]]:
    for distance in range(comm.size):
        if distance & hop:
            origin = comm.rank - distance % hop
            yield origin % comm.size, (origin + distance) % comm.size


@algorithm("alltoall", "rdb")
def doubling(comm: Schedule) -> None:
    """Recursive doubling, in which every rank gets every block."""

    def all_held(first: int, number: int) -> int:
        return comm.between(range(first, first + number), range(comm.size))

    recursive_doubling(comm, all_held)


def _pairwise(comm: Schedule, partners: Partners, pacing: str) -> None:
    """One exchange after another, kept in step as ``pacing`` says."""
    if pacing in ("one_barrier", "mpi_barrier"):
        comm.run("barrier")
    for step, (to, source) in enumerate(partners(comm)):
        if pacing == "mpi_barrier":
            comm.run("barrier")
        elif pacing == "light_barrier" and step > 0:
            comm.sendrecv(source, to, 1)
        comm.sendrecv(to, source, comm.block(to))


_PACINGS = {
    "": "",
    "one_barrier": ", after one barrier",
    "mpi_barrier": ", with a barrier before each step",
    "light_barrier": ", once the receiver has said that it is ready",
}


def _register_pairwise(operation: str, pacing: str) -> None:
    def pair(comm: Schedule) -> None:
        _pairwise(comm, xor_partners, pacing)

    def ring(comm: Schedule) -> None:
        _pairwise(comm, shifted_partners, pacing)

    suffix = f"_{pacing}" if pacing else ""
    pair.__doc__ = f"In step i, exchange with rank XOR i{_PACINGS[pacing]}."
    ring.__doc__ = f"In step i, send i places on{_PACINGS[pacing]}."
    fallback = f"ring{suffix}"
    algorithm(operation, f"pair{suffix}", needs=POWER_OF_TWO, otherwise=fallback)(pair)
    algorithm(operation, fallback)(ring)


for _operation, _pacing in product(("alltoall", "alltoallv"), _PACINGS):
    _register_pairwise(_operation, _pacing)


@algorithm("alltoallv", "ring")
def ring_or_pair(comm: Schedule) -> None:
    """In step i, send i places on; with a power-of-two rank count, as pair."""
    partners = xor_partners if POWER_OF_TWO.is_met(comm) else shifted_partners
    _pairwise(comm, partners, "")
