cimport cython

from rankscope.trace.program cimport Program


@cython.final
cdef class Steps:
    cdef Program program
    cdef object tracer
    cdef list slots  # the latest request that each slot has held
    cdef Py_ssize_t open_requests
    cdef Py_ssize_t last_waitall

    @cython.locals(amount=double)
    cdef Py_ssize_t append(self, int kind, int peer, object data) except -1
    @cython.locals(slot=int, step=Py_ssize_t)
    cdef void wait(self, Py_ssize_t request) except *
    cdef void waitall(self) except *


@cython.final
cdef class Schedule:
    cdef readonly Py_ssize_t rank, size, root
    # Sizes are Python integers, which no count in a trace can overflow.
    cdef readonly object type_size, block_count
    cdef readonly object planner
    cdef object _hosts
    cdef Steps _steps
    cdef Schedule _outer  # the schedule whose ranks _members lists, if any
    cdef object _members
    cdef tuple _counts  # None if the blocks are equal
    cdef list _displacements
    cdef object _count
    cdef object _offset  # bytes from the start of the whole call's vector
    cdef object _own
    cdef bint _is_exchange

    cpdef object block(self, Py_ssize_t rank)
    cpdef object blocks(self, Py_ssize_t first, Py_ssize_t number)
    cpdef object displacement(self, Py_ssize_t rank)
    cpdef Schedule part(self, start, stop)
    cdef Py_ssize_t _post(self, int kind, Py_ssize_t peer, object data) except -1
    cdef void _check(self, Py_ssize_t rank) except *
    cdef object _span(self, object start, object length, object origin)
    @cython.locals(view=Schedule)
    cdef Schedule _view(self)


@cython.locals(steps=Steps, comm=Schedule)
cpdef Program build(planner, call, Py_ssize_t rank, hosts, tracer=*)
cdef void _lay_out(Schedule comm, object call) except *
