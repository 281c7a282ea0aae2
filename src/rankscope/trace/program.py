# cython: wraparound=False
"""One rank's actions, packed in a C array. ``program.pxd`` describes the fields.

A trace has one program per rank, and a collective algorithm makes one for each rank
that takes part. Compiled readers fill them through ``push``; Python uses ``add``.
"""

from typing import NamedTuple

import cython
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Realloc
from cython.cimports.rankscope.trace.action import (
    NO_SLOT,
    STANDARD,
    UNTYPED,
    Action,
)


class Row(NamedTuple):
    """A copy of one action, for Python to read."""

    kind: int
    amount: float
    peer: int
    tag: int
    slot: int
    communicator: int
    site: int
    mode: int
    datatype: int


class Program:
    def __init__(self) -> None:
        self.actions = cython.cast(cython.pointer[Action], cython.NULL)
        self.length = 0
        self.capacity = 0

    def __dealloc__(self) -> None:
        PyMem_Free(self.actions)

    def reserve(self, capacity: cython.Py_ssize_t) -> cython.void:
        """Resize the array, which moves it: pointers to actions become invalid."""
        capacity = max(capacity, self.length, 1)
        moved = PyMem_Realloc(self.actions, capacity * cython.sizeof(Action))
        if moved == cython.NULL:
            raise MemoryError
        self.actions = cython.cast(cython.pointer[Action], moved)
        self.capacity = capacity

    def push(self, kind: cython.int, site: cython.int) -> cython.pointer[Action]:
        """Append a blank action, and return it to be filled in."""
        if self.length == self.capacity:
            self.reserve(self.length + self.length // 2 + 4)
        action = self.actions + self.length
        self.length += 1
        action[0] = Action(0, 0, 0, NO_SLOT, 0, site, kind, STANDARD, UNTYPED)
        return action

    def add(
        self,
        kind: cython.int,
        amount: cython.double = 0,
        peer: cython.int = 0,
        tag: cython.int = 0,
        slot: cython.int = NO_SLOT,
        communicator: cython.int = 0,
        site: cython.int = 0,
        mode: cython.int = STANDARD,
        datatype: cython.int = UNTYPED,
    ) -> None:
        """Append an action. The engine checks its fields before it runs any."""
        action = self.push(kind, site)
        action[0] = Action(
            amount, peer, tag, slot, communicator, site, kind, mode, datatype
        )

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: cython.Py_ssize_t) -> Row:
        if not 0 <= index < self.length:
            raise IndexError(index)
        return row_of(self.actions + index)


def row_of(action: cython.pointer[Action]) -> Row:
    return Row(
        action.kind,
        action.amount,
        action.peer,
        action.tag,
        action.slot,
        action.communicator,
        action.site,
        action.mode,
        action.datatype,
    )
