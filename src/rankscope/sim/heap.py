# cython: cdivision=True, infer_types=True
"""A four-way heap whose items can be moved or removed in logarithmic time.

An item is any struct that starts with a ``Node``. A zeroed ``Heap`` is empty, a
zeroed ``Node`` is absent, and the heap's owner frees ``entries``.
"""

import cython
from cython.cimports.cpython.mem import PyMem_Realloc
from cython.cimports.libc.math import INFINITY
from cython.cimports.rankscope.sim.heap import Entry, Heap, Node


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _precedes(left: cython.pointer[Entry], right: cython.pointer[Entry]) -> cython.bint:
    precedes: cython.bint = (left.key < right.key) | (
        (left.key == right.key) & (left.order < right.order)
    )
    return precedes


@cython.cfunc
@cython.exceptval(check=False)
def _sift(
    heap: cython.pointer[Heap], hole: cython.Py_ssize_t, entry: Entry
) -> cython.void:
    """Move a hole up or down to where ``entry`` belongs, and fill it."""
    entries = heap.entries
    size: cython.Py_ssize_t = heap.size
    moving = cython.address(entry)
    while hole and _precedes(moving, entries + ((hole - 1) >> 2)):
        parent = (hole - 1) >> 2
        entries[hole] = entries[parent]
        entries[hole].node.place = hole + 1
        hole = parent
    while 4 * hole + 1 < size:
        least = 4 * hole + 1
        for child in range(least + 1, min(least + 4, size)):
            # Arithmetic and not a branch, which could only be guessed.
            least += (child - least) * _precedes(entries + child, entries + least)
        if not _precedes(entries + least, moving):
            break
        entries[hole] = entries[least]
        entries[hole].node.place = hole + 1
        hole = least
    entries[hole] = entry
    entry.node.place = hole + 1


def put(
    heap: cython.pointer[Heap], node: cython.pointer[Node], key: cython.double
) -> cython.void:
    """Insert a node, or change its key."""
    if not node.place:
        if heap.size == heap.capacity:
            capacity = 2 * heap.capacity + 4
            moved = PyMem_Realloc(heap.entries, capacity * cython.sizeof(Entry))
            if not moved:
                raise MemoryError
            heap.entries = cython.cast(cython.pointer[Entry], moved)
            heap.capacity = capacity
        heap.size += 1
        node.place = heap.size
    _sift(heap, node.place - 1, Entry(key, node, node.order))


def discard(heap: cython.pointer[Heap], node: cython.pointer[Node]) -> cython.void:
    """Remove a node if it is there."""
    place = node.place
    if place:
        node.place = 0
        heap.size -= 1
        if place <= heap.size:
            _sift(heap, place - 1, heap.entries[heap.size])


def lowest_key(heap: cython.pointer[Heap]) -> cython.double:
    key: cython.double = heap.entries[0].key if heap.size else INFINITY
    return key
