"""allgather and alltoall on a grid of ranks, one dimension after another."""

import math

from rankscope.collectives.registry import Need, algorithm
from rankscope.collectives.schedule import Schedule

# A phase has the peers, and the ranks whose blocks this rank holds as it starts.
type Phase = tuple[list[int], range]


def _row_length(size: int) -> int:
    factor = next(n for n in range(math.isqrt(size), size + 1) if size % n == 0)
    return max(factor, size // factor)


def _plane_side(size: int) -> int | None:
    sides = range(int(math.cbrt(size)), size // 3 + 1)
    return next((side for side in sides if size % side**2 == 0), None)


def _plane(comm: Schedule, rows: int, columns: int) -> list[Phase]:
    def along(group: range) -> list[int]:
        return [peer for peer in group if peer != comm.rank]

    row = _aligned(comm.rank, columns)
    column = _aligned(comm.rank, rows * columns)[comm.rank % columns :: columns]
    return [(along(row), _aligned(comm.rank, 1)), (along(column), row)]


def _aligned(rank: int, width: int) -> range:
    return range(rank - rank % width, rank - rank % width + width)


def _two_dimensions(comm: Schedule) -> list[Phase]:
    columns = _row_length(comm.size)
    return _plane(comm, comm.size // columns, columns)


def _three_dimensions(comm: Schedule) -> list[Phase]:
    side = _plane_side(comm.size) or 1
    across = [comm.neighbour(step) for step in range(side**2, comm.size, side**2)]
    return [*_plane(comm, side, side), (across, _aligned(comm.rank, side**2))]


def _exchange(comm: Schedule, peers: list[int], messages: list[int]) -> None:
    comm.irecv_each(peers)
    for peer, data in zip(peers, messages, strict=True):
        comm.send(peer, data)
    comm.waitall()


def _allgather(comm: Schedule, phases: list[Phase]) -> None:
    for peers, held in phases:
        _exchange(comm, peers, [comm.blocks(held.start, len(held))] * len(peers))


def _alltoall(comm: Schedule, phases: list[Phase]) -> None:
    """Share every block until the last phase, which sends each peer only its own."""
    for peers, held in phases[:-1]:
        everything = comm.between(held, range(comm.size))
        _exchange(comm, peers, [everything] * len(peers))
    peers, held = phases[-1]
    theirs = [comm.between(held, _aligned(peer, 1)) for peer in peers]
    _exchange(comm, peers, theirs)


_PLANES = Need(
    "a rank count that forms square planes", lambda comm: bool(_plane_side(comm.size))
)


@algorithm("allgather", "2dmesh")
def allgather_2d(comm: Schedule) -> None:
    """Along the rows of a grid, then along its columns."""
    _allgather(comm, _two_dimensions(comm))


@algorithm("allgather", "3dmesh", needs=_PLANES, otherwise="2dmesh")
def allgather_3d(comm: Schedule) -> None:
    """Along rows, then columns, then across planes."""
    _allgather(comm, _three_dimensions(comm))


@algorithm("alltoall", "2dmesh")
def alltoall_2d(comm: Schedule) -> None:
    """Along the rows of a grid, then along its columns."""
    _alltoall(comm, _two_dimensions(comm))


@algorithm("alltoall", "3dmesh", needs=_PLANES, otherwise="2dmesh")
def alltoall_3d(comm: Schedule) -> None:
    """Along rows, then columns, then across planes."""
    _alltoall(comm, _three_dimensions(comm))
