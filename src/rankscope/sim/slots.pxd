cimport cython

from rankscope.sim.matching cimport Request


@cython.final
cdef class Slot:
    cdef Request first, last
    cdef Py_ssize_t size

    cdef void append(self, Request request) noexcept
    cdef Request pop_first(self)
