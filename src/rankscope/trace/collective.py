"""One rank's arguments to a collective call."""

from typing import NamedTuple

OPERATIONS = (
    "barrier",
    "bcast",
    "reduce",
    "allreduce",
    "scan",
    "exscan",
    "reduce_scatter",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
)


class Collective(NamedTuple):
    """Counts are in elements, type sizes in bytes, and ranks local to the communicator.

    ==================================  ============================================
    bcast, reduce, allreduce, (ex)scan  ``send_count``
    reduce_scatter                      ``recv_counts``
    gather, scatter, allgather,         ``send_count`` and ``recv_count``, per block
    alltoall
    gatherv, allgatherv                 ``send_count`` and ``recv_counts``
    scatterv                            ``send_counts`` and ``recv_count``
    alltoallv                           ``send_counts`` and ``recv_counts``
    ==================================  ============================================

    An operation with one datatype has it in both type sizes. A vector has one entry
    per rank; those of gatherv and scatterv may be empty away from the root.
    """

    operation: str
    root: int = 0
    send_count: int = 0
    recv_count: int = 0
    send_type_size: int = 1
    recv_type_size: int = 1
    send_counts: tuple[int, ...] = ()
    recv_counts: tuple[int, ...] = ()
