cimport cython

from rankscope.sim.machine cimport Route
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process, Rank


@cython.final
cdef class Load:
    cdef readonly double size, work
    cdef readonly long routes
    cdef Py_ssize_t source, target


@cython.final
cdef class Traffic:
    cdef readonly int ranks_per_cell
    cdef readonly long buffered_sends
    cdef int side
    cdef object platform, storage
    cdef double* matrix
    cdef dict[object, Load] routes, links

    cdef void add(self, Request send) except *
    cdef void spread_over_links(self) except *
