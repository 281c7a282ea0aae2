cimport cython
from libc.stdint cimport uint64_t


cdef struct Claim:
    uint64_t start
    uint64_t end
    int owner
    int previous


@cython.final
cdef class Vector:
    cdef char* data
    cdef Py_ssize_t length
    cdef Py_ssize_t capacity
    cdef Py_ssize_t item_size

    cdef void* push(self) except NULL
    cdef void* extend(self, Py_ssize_t count) except NULL
    cdef void* fill(self, Py_ssize_t count, int byte) except NULL


@cython.final
cdef class RangeMap:
    cdef Vector claims
    cdef Vector bounds
    cdef Vector owners

    cpdef void claim(self, uint64_t start, uint64_t end, int owner, int previous) except *
    cpdef void settle(self) except *
    cpdef int owner_at(self, uint64_t address) noexcept
    cdef int owner_until(self, uint64_t address, uint64_t* end) noexcept


cdef Py_ssize_t count_up_to(const uint64_t* values, Py_ssize_t length, uint64_t value) noexcept
cdef void sort_by_address(void* items, Py_ssize_t length, Py_ssize_t size) noexcept
cdef int _compare(const void* left, const void* right) noexcept nogil
