# cython: cdivision=True, infer_types=True
"""Follow a replay, and write down what each rank does when, in bounded memory."""

from array import array
from collections.abc import Sequence

import cython

from rankscope.sim.journal import Journal
from rankscope.sim.matching import Request
from rankscope.sim.process import Process

ACTIVITY_COUNT = cython.declare(cython.int, 4)


class Shelf:
    """A lane of numbers for each rank in ``order``. When full, the last lanes go."""

    def __init__(self, size: int, order: Sequence[int], room: float) -> None:
        self.order, self.room = list(order), room
        chosen = set(order)
        self.lanes = [array("d") if rank in chosen else None for rank in range(size)]

    def charge(self, numbers: cython.Py_ssize_t) -> cython.void:
        self.room -= numbers
        while self.room < 0 and self.order:
            rank = self.order.pop()
            self.room += len(self.lanes[rank] or ())
            self.lanes[rank] = None


class Grid:
    """How much of each slice of time each row of ranks spends in each activity."""

    def __init__(self, size: int, most_rows: int, cells: int) -> None:
        self.size, self.ranks_per_row = size, (size + most_rows - 1) // most_rows
        self.rows = (size + self.ranks_per_row - 1) // self.ranks_per_row
        self.columns = max(1, cells // self.rows)
        count = ACTIVITY_COUNT * self.rows * self.columns
        self.storage = array("d", [0.0]) * count
        address: cython.size_t = self.storage.buffer_info()[0]
        self.cells = cython.cast(cython.pointer[cython.double], address)

    def add(
        self,
        rank: cython.Py_ssize_t,
        activity: cython.int,
        start: cython.double,
        end: cython.double,
    ) -> cython.void:
        """Add a span whose times are fractions of the whole."""
        if not (0 <= rank < self.size and activity < ACTIVITY_COUNT and start >= 0):
            raise ValueError("the span is outside the grid")
        first: cython.Py_ssize_t = rank // self.ranks_per_row * self.columns
        start, end = start * self.columns, min(end, 1.0) * self.columns
        column = cython.cast(cython.Py_ssize_t, start)
        while column < end:
            overlap = min(end, column + 1.0) - max(start, column + 0.0)
            self.cells[(first + column) * ACTIVITY_COUNT + activity] += overlap
            column += 1

    def shares(self, whole: cython.int) -> bytearray:
        """Return a byte for each activity of each cell, in parts of ``whole``."""
        shares = bytearray(len(self.storage))
        row: cython.Py_ssize_t
        index: cython.Py_ssize_t
        width: cython.Py_ssize_t = self.columns * ACTIVITY_COUNT
        for row in range(self.rows):
            ranks = min(self.ranks_per_row, self.size - row * self.ranks_per_row)
            # Each rounding error is carried on in time, so that brief calls add up.
            for activity in range(ACTIVITY_COUNT):
                carried: cython.double = 0.5
                index = row * width + activity
                while index < (row + 1) * width:
                    carried += self.cells[index] * whole / ranks
                    parts = min(cython.cast(cython.int, carried), whole)
                    shares[index] = parts
                    carried -= parts
                    index += ACTIVITY_COUNT
        return shares


class Chronicler(Journal):
    """A rank's spans leave no gaps, so each is only its end, its call and its site.

    A message is its target, start, end and size. ``activities`` is indexed by call.
    """

    def __init__(
        self,
        spans: Shelf,
        messages: Shelf,
        grid: Grid | None,
        activities: bytes,
        start: float,
        end: float,
    ) -> None:
        if len(spans.lanes) != len(messages.lanes) or len(activities) != 256:
            raise ValueError("expected two shelves of one size, and 256 activities")
        self.spans, self.messages, self.grid = spans, messages, grid
        self.activities = activities
        self.start, self.end = start, end

    def note_span(self, process: Process, now: cython.double) -> cython.void:
        start, end = max(process.since, self.start), min(now, self.end)
        if end <= start or process.completion is not None:
            return  # A collective's schedule works while its rank is in some call.
        rank, call = process.rank.number, process.call_index()
        if self.grid is not None:
            whole = self.end - self.start
            first, last = (start - self.start) / whole, (end - self.start) / whole
            self.grid.add(rank, self.activities[call], first, last)
        lane = self.spans.lanes[rank]
        if lane is None:
            return
        action: cython.size_t = cython.cast(cython.size_t, process.call)
        if process.cause == action and lane[len(lane) - 2] == call:
            lane[len(lane) - 3] = end  # A call may wait, pay an overhead and wait on.
            return
        process.cause = action
        lane.extend((end, call, process.call.site))
        self.spans.charge(3)

    def note_delay(self, process: Process, now: cython.double) -> cython.void:
        self.note_span(process, now)

    def note_release(
        self, process: Process, request: Request, cause: Request, now: cython.double
    ) -> cython.void:
        self.note_span(process, now)

    def note_arrival(self, send: Request, now: cython.double) -> cython.void:
        sender = cython.cast(Process, send.owner)
        lane = self.messages.lanes[sender.rank.number]
        is_inside = self.start <= send.started_at and now <= self.end
        if lane is not None and is_inside and sender.completion is None:
            target = sender.peers[send.peer].number
            lane.extend((target, send.started_at, now, send.size))
            self.messages.charge(4)
