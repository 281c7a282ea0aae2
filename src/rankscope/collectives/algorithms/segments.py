"""Cut a long vector into segments, so that a tree works on several at once."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from rankscope.collectives.schedule import Schedule
from rankscope.errors import InputError

# Every rank keeps about 100 bytes of steps for each segment that passes through it.
MAX_SEGMENTS_OF_ALL_RANKS = 1 << 24


class TooManySegmentsError(InputError):
    """A pipelined algorithm would not fit in memory at this size."""


def elements_in(comm: Schedule, size: int) -> int:
    """Return how many elements make a segment of ``size`` bytes."""
    return max(size // max(comm.type_size, 1), 1)


def check_segment_count(comm: Schedule, number: int) -> None:
    if number * comm.size > MAX_SEGMENTS_OF_ALL_RANKS:
        raise TooManySegmentsError(
            f"a pipelined collective would pass {number:,} segments through each of"
            f" {comm.size:,} ranks, over the limit of {MAX_SEGMENTS_OF_ALL_RANKS:,}",
            "Choose an algorithm without segments; 'rankscope collectives' lists them.",
        )


def segments(comm: Schedule, length: int) -> list[int]:
    """Return the vector in segments of ``length`` elements; the last may be short."""
    length = max(length, 1)
    check_segment_count(comm, comm.count // length)
    return [comm.elements(at, at + length) for at in range(0, comm.count, length)]


def arriving(
    comm: Schedule, sources: list[int], pieces: list[int], ahead: int
) -> Iterator[int]:
    """Receive each piece from each source, and yield it once they have all sent it.

    ``ahead`` further receives are posted before each wait.
    """
    expected = iter(sources * len(pieces))
    requests = deque(map(comm.irecv, islice(expected, ahead)))
    for piece in pieces:
        for _ in sources:
            source = next(expected, None)
            if source is not None:
                requests.append(comm.irecv(source))
            comm.wait(requests.popleft())
        yield piece


def stream(comm: Schedule, sources: list[int], targets: list[int], length: int) -> int:
    """Post every receive, then pass each whole segment on without blocking.

    Return the number of elements that this covers, which leaves out a short segment.
    """
    if comm.count <= length:
        for source in sources:
            comm.recv(source)
        for target in targets:
            comm.send(target, comm.vector)
        return comm.count
    covered = comm.count - comm.count % length
    pieces = segments(comm.part(0, covered), length)
    for piece in arriving(comm, sources, pieces, ahead=len(pieces)):
        comm.isend_each(targets, piece)
    comm.waitall()
    return covered
