cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.call_frames cimport MOST_REGISTERS, Rule


cdef struct Registers:
    uint64_t values[MOST_REGISTERS + 1]  # the last is the CFA
    uint64_t known  # a bit for each value


@cython.final
cdef class Site:
    cdef readonly object address
    cdef readonly object module
    cdef readonly object link_address
    cdef Rule rule


@cython.final
cdef class MachineFrame:
    cdef readonly Site site
    cdef Registers registers


@cython.final
cdef class Unwinder:
    cdef readonly object space
    cdef dict sites
    cdef int layout[MOST_REGISTERS]
    cdef Py_ssize_t words
    # The walk under way.
    cdef Registers now
    cdef bytes stack
    cdef uint64_t start
    cdef object reader

    cdef void _begin(self, bytes registers, bytes stack, object read) except *
    cdef Site _site(self, uint64_t address)
    cdef bint _walk(self, list found, bint whole_frames) except -1
    cdef bint _is_lost(self) except -1
    cdef MachineFrame _frame(self, Site site)
    cdef void _recover(self, Site site, Rule rule, Registers* caller) except *
    cdef bint _load(self, uint64_t address, uint64_t* word) except -1
