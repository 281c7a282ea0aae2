cimport cython

from rankscope.sim.flows cimport Bundle, Group, Hop, Link, Share
from rankscope.sim.heap cimport Heap
from rankscope.sim.pool cimport Pool


@cython.final
cdef class Groups:
    cdef double now
    cdef double tolerance
    cdef Heap calendar
    cdef Heap unsettled
    cdef Group* touched
    cdef Pool shares

    cdef void enter(self, Bundle* bundle, Group* group) except *
    cdef void leave(self, Bundle* bundle) noexcept
    cdef Share* merged_share(self, Group* group, Link* link) except NULL
    cdef void set_level(self, Group* group, double level) except *
    cdef void wake_below(self, Group* group, double level) except *
    cdef void wake(self, Share* share) except *
    cdef inline bint disturb(self, Link* link, double level) except -1
    cdef void disturb_path(self, Bundle* bundle, double level) except *
    cdef double clock(self, Group* group) noexcept
    cdef void touch(self, Group* group) noexcept
    cdef void update_calendar(self) except *
