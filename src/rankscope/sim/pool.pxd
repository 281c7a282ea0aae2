cimport cython


@cython.final
@cython.no_gc
cdef class Pool:
    cdef Py_ssize_t item_size
    cdef void** free
    cdef list chunks

    cdef void* take(self) except NULL
    cdef void give_back(self, void* item) noexcept
