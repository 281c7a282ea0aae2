cimport cython

from rankscope.sim.flows cimport Bundle, Flow, Group, Link, Share
from rankscope.sim.groups cimport Groups
from rankscope.sim.pool cimport Pool


cdef class Task:
    cdef Flow flow


cdef class Path:
    cdef Bundle* bundle
    cdef Pool pool
    cdef Py_ssize_t length

    cdef double lone_rate(self) noexcept


@cython.final
cdef class Sharing:
    cdef Groups groups
    cdef Pool link_pool
    cdef list links
    cdef dict caps, bundle_pools
    cdef long path_count, flow_count
    cdef Bundle* moving

    cpdef Py_ssize_t add_link(self, double capacity) except -1
    cpdef void extend(self, Path path, Py_ssize_t index, double load) except *
    cpdef void start(self, Path path, double work, Task task) except *
    cpdef double next_finish(self) except? -1
    cpdef void advance(self, double now) noexcept
    cpdef Task pop_finished(self, double deadline)
    cpdef double rate(self, Path path) except -1

    cdef void join(self, Flow* flow) except *
    cdef Link* link(self, Py_ssize_t index) except NULL
    cdef Group* cap_group(self, double level) except NULL
    cdef Pool bundle_pool(self, Py_ssize_t hop_count)
    cdef void settle(self) except *
    cdef void balance(self, Link* link) except *
    cdef double fair_level(self, Link* link) except -1
    cdef bint release(self, Group* group, double level) except -1
    cdef void capture(self, Link* link) except *
    cdef void mark(self, Bundle* bundle) noexcept
    cdef void mark_all(self, Share* share) noexcept
    cdef void move_marked(self, Group* target, Group* avoided) except *


cdef Flow* hold_task(Task task) except NULL
cdef Task take_task(Flow* flow)
