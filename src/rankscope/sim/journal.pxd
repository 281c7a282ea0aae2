from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process


cdef class Journal:
    cdef void note_delay(self, Process process, double now) except *
    cdef void note_release(
        self, Process process, Request request, Request cause, double now
    ) except *
    cdef void note_arrival(self, Request send, double now) except *
