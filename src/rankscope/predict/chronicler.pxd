cimport cython

from rankscope.sim.journal cimport Journal
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process, Rank


@cython.final
cdef class Shelf:
    cdef readonly list lanes
    cdef list order
    cdef double room

    cdef void charge(self, Py_ssize_t numbers) except *


@cython.final
cdef class Grid:
    cdef readonly Py_ssize_t rows, columns, ranks_per_row
    cdef Py_ssize_t size
    cdef object storage
    cdef double* cells

    cdef void add(self, Py_ssize_t rank, int activity, double start, double end) except *


cdef class Chronicler(Journal):
    cdef Shelf spans, messages
    cdef Grid grid
    cdef bytes activities
    cdef double start, end

    cdef void note_span(self, Process process, double now) except *
