cimport cython

from rankscope.sim.heap cimport Heap, Node
from rankscope.sim.pool cimport Pool
from rankscope.sim.sharing cimport Path, Sharing


cdef struct Timer:
    Node node
    Py_ssize_t token


@cython.final
cdef class Agenda:
    cdef double now, precision, deadline
    cdef Sharing sharing
    cdef Heap timers
    cdef Pool timer_pool
    cdef long timer_count
    cdef bint flows_are_done
    cdef list tasks
    cdef list free_tokens

    cdef Py_ssize_t size(self) noexcept
    cdef Py_ssize_t hold(self, task) except -1
    cdef void after(self, double delay, task) except *
    cdef void after_work(self, Path path, double work, task) except *
    cdef bint advance(self) except -1
    cdef object pop_due(self)
