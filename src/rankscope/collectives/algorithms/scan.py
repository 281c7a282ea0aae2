"""Prefix reductions."""

from rankscope.collectives.registry import algorithm
from rankscope.collectives.schedule import Schedule


@algorithm("scan", "default")
@algorithm("exscan", "default")
def linear(comm: Schedule) -> None:
    """Every rank sends its vector to every higher rank at once."""
    requests = [comm.irecv(peer) for peer in range(comm.rank)]
    comm.isend_each(range(comm.rank + 1, comm.size), comm.vector)
    for request in requests:
        comm.wait(request)
    comm.waitall()
