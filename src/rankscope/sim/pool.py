# cython: cdivision=True, infer_types=True
"""Memory for many small structs of one size, all freed with the pool."""

import cython


class Pool:
    def __init__(self, item_size: cython.Py_ssize_t) -> None:
        if item_size < cython.cast(cython.Py_ssize_t, cython.sizeof(cython.p_void)):
            raise ValueError("a free item must hold a pointer to the next")
        self.item_size = item_size
        self.free = cython.NULL
        self.chunks: list[bytearray] = []

    def take(self) -> cython.p_void:
        """Return an item, which is zeroed unless it has been given back before."""
        if not self.free:
            count: cython.Py_ssize_t = 256
            chunk = bytearray(count * self.item_size)
            self.chunks.append(chunk)
            start: cython.p_char = chunk
            for index in range(count - 1, -1, -1):
                self.give_back(start + index * self.item_size)
        item = self.free
        self.free = cython.cast(cython.pp_void, item[0])
        item[0] = cython.NULL
        return item

    def give_back(self, item: cython.p_void) -> cython.void:
        cython.cast(cython.pp_void, item)[0] = self.free
        self.free = cython.cast(cython.pp_void, item)
