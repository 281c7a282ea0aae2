cimport cython

from rankscope.sim.heap cimport Heap
from rankscope.sim.sharing cimport Path, Sharing, Task


@cython.final
cdef class Agenda:
    cdef double now, precision, deadline
    cdef Sharing sharing
    cdef Heap timers
    cdef unsigned int timer_count
    cdef Py_ssize_t size
    cdef bint flows_are_done

    cdef void after(self, double delay, Task task) except *
    cdef void after_work(self, Path path, double work, Task task) except *
    cdef void after_both(
        self, double delay, Path path, double work, Task task
    ) except *
    cdef bint advance(self) except -1
    cdef Task pop_due(self)
    cdef void clear(self) except *
