# cython: wraparound=False
"""The two containers that compiled analyses share: a C array and an address map."""

import cython
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Realloc
from cython.cimports.libc.stdint import UINT64_MAX, uint64_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memset
from cython.cimports.rankscope.binary.tables import Claim


class Vector:
    """A growing array of C items. Growth moves it, so take pointers afresh."""

    def __init__(self, item_size: cython.Py_ssize_t) -> None:
        self.data = cython.cast(cython.p_char, cython.NULL)
        self.length = 0
        self.capacity = 0
        self.item_size = item_size

    def __dealloc__(self) -> None:
        PyMem_Free(self.data)

    def extend(self, count: cython.Py_ssize_t) -> cython.p_void:
        """Append items, and return the first of them to be filled in."""
        if self.length + count >= self.capacity:
            capacity: cython.Py_ssize_t = (self.length + count) * 3 // 2 + 8
            moved = PyMem_Realloc(self.data, capacity * self.item_size)
            if moved == cython.NULL:
                raise MemoryError
            self.data = cython.cast(cython.p_char, moved)
            self.capacity = capacity
        self.length += count
        return self.data + (self.length - count) * self.item_size

    def push(self) -> cython.p_void:
        return self.extend(1)

    def fill(self, count: cython.Py_ssize_t, byte: cython.int) -> cython.p_void:
        """Replace the contents with items whose every byte is ``byte``."""
        self.length = 0
        return memset(self.extend(count), byte, count * self.item_size)


class RangeMap:
    """Says who owns an address, once every range is claimed and the map is settled.

    A claim takes only what ``previous`` holds at that point, -1 being nobody. So an
    inner scope is clipped to its outer one, and of two rivals the first wins.
    """

    def __init__(self) -> None:
        self.claims = Vector(cython.sizeof(Claim))
        self.bounds = Vector(cython.sizeof(uint64_t))
        self.owners = Vector(cython.sizeof(cython.int))

    def claim(
        self, start: uint64_t, end: uint64_t, owner: cython.int, previous: cython.int
    ) -> cython.void:
        if start < end:
            claim = cython.cast(cython.pointer[Claim], self.claims.push())
            claim[0] = Claim(start, end, owner, previous)

    def settle(self) -> cython.void:
        claims = cython.cast(cython.pointer[Claim], self.claims.data)
        count: cython.Py_ssize_t = self.claims.length
        bounds = cython.cast(cython.pointer[uint64_t], self.bounds.fill(2 * count, 0))
        index: cython.Py_ssize_t
        for index in range(count):
            bounds[2 * index] = claims[index].start
            bounds[2 * index + 1] = claims[index].end
        sort_by_address(bounds, 2 * count, cython.sizeof(uint64_t))
        distinct: cython.Py_ssize_t = 0
        for index in range(2 * count):
            if distinct == 0 or bounds[index] != bounds[distinct - 1]:
                bounds[distinct] = bounds[index]
                distinct += 1
        self.bounds.length = distinct
        owners = cython.cast(cython.p_int, self.owners.fill(distinct, -1))
        piece: cython.Py_ssize_t
        for index in range(count):
            piece = count_up_to(bounds, distinct, claims[index].start) - 1
            while bounds[piece] < claims[index].end:
                if owners[piece] == claims[index].previous:
                    owners[piece] = claims[index].owner
                piece += 1
        self.claims = Vector(cython.sizeof(Claim))

    def owner_at(self, address: uint64_t) -> cython.int:
        """Return the owner of an address, or -1."""
        end: uint64_t = 0
        return self.owner_until(address, cython.address(end))

    def owner_until(
        self, address: uint64_t, end: cython.pointer[uint64_t]
    ) -> cython.int:
        """Return the owner, and store the address up to which that answer holds."""
        bounds = cython.cast(cython.pointer[uint64_t], self.bounds.data)
        after: cython.Py_ssize_t = count_up_to(bounds, self.bounds.length, address)
        end[0] = bounds[after] if after < self.bounds.length else UINT64_MAX
        return cython.cast(cython.p_int, self.owners.data)[after - 1] if after else -1


def count_up_to(
    values: cython.pointer[cython.const[uint64_t]],
    length: cython.Py_ssize_t,
    value: uint64_t,
) -> cython.Py_ssize_t:
    """Return how many of the sorted values are at most ``value``."""
    low: cython.Py_ssize_t = 0
    while low < length:
        middle: cython.Py_ssize_t = (low + length) >> 1
        if values[middle] <= value:
            low = middle + 1
        else:
            length = middle
    return low


def _compare(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    first: uint64_t = cython.cast(cython.pointer[uint64_t], left)[0]
    second: uint64_t = cython.cast(cython.pointer[uint64_t], right)[0]
    return -1 if first < second else first > second


def sort_by_address(
    items: cython.p_void, length: cython.Py_ssize_t, size: cython.Py_ssize_t
) -> cython.void:
    """Sort items whose first field is an address."""
    start = cython.cast(cython.p_char, items)
    index: cython.Py_ssize_t
    for index in range(1, length):
        if _compare(start + (index - 1) * size, start + index * size) > 0:
            qsort(items, length, size, _compare)
            return
