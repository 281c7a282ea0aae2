cimport cython

from rankscope.trace.action cimport Action
from rankscope.trace.program cimport Program


@cython.final
cdef class CallSite:
    cdef int index
    cdef long long calls
    cdef str name


@cython.final
cdef class Slot:
    cdef Py_ssize_t first, count
    cdef Py_ssize_t plan, plan_end


@cython.final
cdef class Performer:
    cdef Program steps
    cdef bint keeps_actions
    cdef Program program
    cdef dict slots
    cdef object omissions
    cdef object elapsed

    cdef void pass_time(self, double computed, double slept, CallSite site) except *
    cdef void perform(self, Py_ssize_t start, Py_ssize_t end, CallSite site) except *
    cdef Program finish(self)
    cdef Slot _slot(self, int number)
    cdef void _start(self, Slot slot, CallSite site) except *
    cdef void _post(self, Action* step, int site) except *
    cdef void _conclude(self, Action* step, int site) except *
