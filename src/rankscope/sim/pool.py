# cython: cdivision=True, infer_types=True
"""Memory for many small structs of one size, all freed with the pool."""

import cython

CACHE_LINE = cython.declare(cython.size_t, 64)
CHUNK = cython.declare(cython.size_t, 1 << 16)


# The collector must not take the chunks from under the structs in them.
@cython.no_gc
@cython.cclass
class Pool:
    def __init__(self, item_size: cython.size_t) -> None:
        # Whole cache lines, so that a small item never lies across two.
        self.item_size = ((item_size or 1) + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
        self.free = cython.NULL
        self.unused = cython.NULL
        self.unused_size = 0
        self.chunks: list[bytearray] = []

    def take(self) -> cython.p_void:
        """Return an item, which is zeroed unless it has been given back before."""
        if self.free:
            item = self.free
            self.free = cython.cast(cython.pp_void, item[0])
            return item
        if self.unused_size < self.item_size:
            self.unused_size = max(CHUNK, self.item_size)
            chunk = bytearray(self.unused_size + CACHE_LINE)
            self.chunks.append(chunk)
            self.unused = chunk
            self.unused += -cython.cast(cython.size_t, self.unused) % CACHE_LINE
        self.unused += self.item_size
        self.unused_size -= self.item_size
        return self.unused - self.item_size

    def give_back(self, item: cython.p_void) -> cython.void:
        cython.cast(cython.pp_void, item)[0] = self.free
        self.free = cython.cast(cython.pp_void, item)
