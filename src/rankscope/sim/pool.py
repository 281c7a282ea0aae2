# cython: cdivision=True, infer_types=True
"""Memory for many small structs of one size, all freed with the pool."""

import mmap
from contextlib import suppress

import cython
from cython.cimports.cpython.memoryview import PyMemoryView_GET_BUFFER

CACHE_LINE = cython.declare(cython.size_t, 64)
FIRST_CHUNK = cython.declare(cython.size_t, 1 << 18)
LATER_CHUNK = cython.declare(cython.size_t, 1 << 24)


class Pool:
    def __init__(self, item_size: cython.size_t) -> None:
        # A free item holds a pointer to the next. A large one starts a cache line.
        unit = CACHE_LINE if item_size > 2 * CACHE_LINE else cython.sizeof(cython.p_void)
        self.item_size = (max(item_size, 1) + unit - 1) // unit * unit
        self.free = cython.NULL
        self.unused = cython.NULL
        self.unused_size = 0
        self.chunks: list[mmap.mmap] = []

    def take(self) -> cython.p_void:
        """Return an item, which is zeroed unless it has been given back before."""
        if self.free:
            item = self.free
            self.free = cython.cast(cython.pp_void, item[0])
            return item
        if self.unused_size < self.item_size:
            self.grow()
        self.unused += self.item_size
        self.unused_size -= self.item_size
        return self.unused - self.item_size

    def give_back(self, item: cython.p_void) -> cython.void:
        cython.cast(cython.pp_void, item)[0] = self.free
        self.free = cython.cast(cython.pp_void, item)

    def grow(self) -> cython.void:
        size = max(LATER_CHUNK if self.chunks else FIRST_CHUNK, self.item_size)
        chunk = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        # A large replay visits its items in no order, so page tables are a real cost.
        with suppress(OSError, AttributeError):
            chunk.madvise(mmap.MADV_HUGEPAGE)
        self.chunks.append(chunk)
        view = memoryview(chunk)
        start = PyMemoryView_GET_BUFFER(view).buf
        self.unused, self.unused_size = cython.cast(cython.p_char, start), size
