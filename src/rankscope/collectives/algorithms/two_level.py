"""Algorithms that cross the network once per host, through each host's leader.

They work for any placement of ranks. The leader is the first rank of its host, except
that the root leads its own.
"""

from collections.abc import Callable

from rankscope.collectives.algorithms import allreduce, barrier, bcast, reduce
from rankscope.collectives.algorithms.patterns import ring, shares
from rankscope.collectives.algorithms.segments import arriving, elements_in, segments
from rankscope.collectives.algorithms.trees import links, nary
from rankscope.collectives.registry import algorithm
from rankscope.collectives.schedule import Schedule


def levels(comm: Schedule) -> tuple[Schedule, Schedule | None]:
    """Return the call within this host and, on a leader, the call across hosts."""
    layout = comm.layout
    host, position = layout.places[comm.rank]
    root_host, root_position = layout.places[comm.root]
    leader = root_position if host == root_host else 0
    within = comm.among(layout.groups[host], position, leader)
    if position != leader:
        return within, None
    leaders = layout.leaders
    if root_position != 0:
        leaders = [*leaders[:root_host], comm.root, *leaders[root_host + 1 :]]
    return within, comm.among(leaders, host, root_host)


@algorithm("bcast", "SMP_binomial")
def binomial_bcast(comm: Schedule) -> None:
    """Down a binomial tree of hosts, then down one within each host."""
    within, across = levels(comm)
    if across is not None:
        bcast.binomial(across)
    bcast.binomial(within)


def _pipelined_bcast(comm: Schedule, arity: int) -> None:
    within, across = levels(comm)
    views = [within] if across is None else [across, within]
    parents, _ = links(views[0], nary, arity)
    targets = [(view, child) for view in views for child in links(view, nary, arity)[1]]
    pieces = segments(comm, elements_in(comm, 8192))
    for piece in arriving(views[0], parents, pieces, ahead=len(pieces)):
        for view, child in targets:
            view.send(child, piece)


@algorithm("bcast", "SMP_linear")
def chain_bcast(comm: Schedule) -> None:
    """8 KiB segments move along a chain of hosts, and along one within each host."""
    _pipelined_bcast(comm, 1)


@algorithm("bcast", "SMP_binary")
def binary_bcast(comm: Schedule) -> None:
    """8 KiB segments move down a binary tree of hosts, and one within each host."""
    _pipelined_bcast(comm, 2)


@algorithm("reduce", "mvapich2_two_level")
def mpich_reduce(comm: Schedule) -> None:
    """MPICH's reduce within each host, then across hosts."""
    within, across = levels(comm)
    within.run("reduce", "mpich")
    if across is not None:
        across.run("reduce", "mpich")


@algorithm("allreduce", "mvapich2_two_level")
def mpich_allreduce(comm: Schedule) -> None:
    """MPICH's allreduce within each host, rdb across hosts, then a bcast within."""
    within, across = levels(comm)
    within.run("allreduce", "mpich")
    if across is not None:
        allreduce.recursive_doubling(across)
    within.run("bcast")


def _through_leaders(comm: Schedule, between: Callable[[Schedule], None]) -> None:
    within, across = levels(comm)
    reduce.binomial(within)
    if across is not None:
        between(across)
    bcast.binomial(within)


def _up_and_down(comm: Schedule) -> None:
    reduce.binomial(comm)
    bcast.binomial(comm)


def _twice_round(comm: Schedule) -> None:
    share = shares(comm, comm.size)
    for first in (comm.rank - 1, comm.rank):
        ring(comm, lambda piece: share(range(piece, piece + 1)), first)


@algorithm("allreduce")
def smp_binomial(comm: Schedule) -> None:
    """Binomial trees within hosts, and up and down another across them."""
    _through_leaders(comm, _up_and_down)


@algorithm("allreduce")
def smp_rdb(comm: Schedule) -> None:
    """Binomial trees within hosts, and recursive doubling across them."""
    _through_leaders(comm, allreduce.recursive_doubling)


@algorithm("allreduce", "smp_rsag_lr", "smp_rsag")
def smp_ring(comm: Schedule) -> None:
    """Binomial trees within hosts, and a ring across them."""
    _through_leaders(comm, _twice_round)


@algorithm("allreduce")
def smp_rsag_rab(comm: Schedule) -> None:
    """Binomial trees within hosts, and Rabenseifner's across them."""
    _through_leaders(comm, allreduce.rabenseifner)


@algorithm("barrier")
def mpich_smp(comm: Schedule) -> None:
    """ompi_bruck within each host and across hosts, then one byte within each."""
    within, across = levels(comm)
    barrier.dissemination(within)
    if across is not None:
        barrier.dissemination(across)
    bcast.binomial(within.in_bytes().part(0, 1))
