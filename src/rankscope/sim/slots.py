# cython: infer_types=True
"""Where a process keeps open requests until it waits for them."""

import cython

from rankscope.sim.matching import Request


@cython.freelist(64)
@cython.cclass
class Slot:
    """A queue of requests. It nearly always has one, for which a deque is too dear."""

    def __init__(self) -> None:
        self.first: Request | None = None
        self.last: Request | None = None
        self.size = 0

    def append(self, request: Request) -> cython.void:
        if self.last is None:
            self.first = request
        else:
            self.last.next_in_slot = request
        self.last = request
        self.size += 1

    def pop_first(self) -> Request:
        request = self.first
        if request is None:
            raise IndexError("the slot is empty")
        self.first, request.next_in_slot = request.next_in_slot, None
        self.size -= 1
        if not self.size:
            self.last = None
        return request
