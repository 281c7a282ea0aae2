# cython: cdivision=True, infer_types=True
"""A binary heap whose items can be moved or removed in logarithmic time.

An item is any struct that starts with a ``Node``. A zeroed ``Heap`` is empty, a
zeroed ``Node`` is absent, and the heap's owner frees ``entries``.
"""

import cython
from cython.cimports.cpython.mem import PyMem_Realloc
from cython.cimports.libc.math import INFINITY
from cython.cimports.rankscope.sim.heap import Entry, Heap, Node, prefetch

CACHED_ENTRIES = cython.declare(cython.size_t, 4096)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _precedes(left: cython.pointer[Entry], right: cython.pointer[Entry]) -> cython.bint:
    precedes: cython.bint = left.key < right.key
    if cython.unlikely(left.key == right.key):
        precedes = left.order < right.order
    return precedes


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _sink(heap: cython.pointer[Heap], hole: cython.size_t) -> cython.size_t:
    """Move a hole to the bottom, where most entries belong, and return its index."""
    entries = heap.entries
    size: cython.size_t = heap.size
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if size > CACHED_ENTRIES:  # the eight that it may reach two steps on
            for line in range(4):
                prefetch(entries + 8 * hole + 7 + 7 * line // 3)
        if child + 1 < size:
            child += _precedes(entries + child + 1, entries + child)
        entries[hole] = entries[child]
        entries[hole].node.place = hole + 1
        hole = child
    return hole


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _raise(
    heap: cython.pointer[Heap], hole: cython.size_t, entry: Entry
) -> cython.void:
    """Move a hole up to where ``entry`` belongs, and fill it."""
    entries = heap.entries
    while hole and _precedes(cython.address(entry), entries + (hole - 1) // 2):
        entries[hole] = entries[(hole - 1) // 2]
        entries[hole].node.place = hole + 1
        hole = (hole - 1) // 2
    entries[hole] = entry
    entry.node.place = hole + 1


@cython.cfunc
def _grow(heap: cython.pointer[Heap]) -> cython.void:
    capacity = 2 * heap.capacity + 4
    moved = PyMem_Realloc(heap.entries, capacity * cython.sizeof(Entry))
    if not moved:
        raise MemoryError
    heap.entries, heap.capacity = cython.cast(cython.pointer[Entry], moved), capacity


def put(
    heap: cython.pointer[Heap], node: cython.pointer[Node], key: cython.double
) -> cython.size_t:
    """Insert a node, or change its key. Return its place."""
    hole: cython.size_t = node.place - 1
    if not node.place:
        if heap.size == heap.capacity:
            _grow(heap)
        hole = heap.size
        heap.size += 1
    elif key > heap.entries[hole].key:
        hole = _sink(heap, hole)
    _raise(heap, hole, Entry(key, node, node.order))
    place: cython.size_t = node.place
    return place


def discard(heap: cython.pointer[Heap], node: cython.pointer[Node]) -> cython.void:
    """Remove a node if it is there."""
    place = node.place
    if place:
        node.place = 0
        heap.size -= 1
        if place <= heap.size:
            _raise(heap, _sink(heap, place - 1), heap.entries[heap.size])


def lowest_key(heap: cython.pointer[Heap]) -> cython.double:
    key: cython.double = heap.entries[0].key if heap.size else INFINITY
    return key
