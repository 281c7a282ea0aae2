cimport cython


@cython.final
cdef class Pool:
    cdef size_t item_size
    cdef void** free
    cdef char* unused
    cdef size_t unused_size
    cdef list chunks

    cdef void* take(self) except NULL
    cdef void give_back(self, void* item) noexcept
