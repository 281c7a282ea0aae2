cimport cython

from rankscope.sim.agenda cimport Agenda
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process, Rank
from rankscope.sim.scheduler cimport Scheduler
from rankscope.sim.sharing cimport Task
from rankscope.trace.action cimport Action


cdef enum:  # what a packet carries
    REQUEST
    CLEARANCE
    DATA


@cython.final
cdef class Packet:
    cdef int kind
    cdef Request send
    cdef Rank sender, target
    cdef double latency, ready_at


@cython.final
cdef class Stream(Task):
    cdef Rank source, destination
    cdef object packets


@cython.final
cdef class Streams:
    cdef Scheduler scheduler
    cdef Agenda agenda
    cdef double send_buffer
    cdef dict busy, draining, unanswered, unread
    cdef Packet held

    cdef void begin(self, Request send, Rank target, double latency, bint is_exchange) except *
    cdef void note_match(self, Request send) except *
    cdef void note_action(self, Process process, Action* action) except *
    cdef void make_progress(self, Rank rank) except *
    cdef void note_arrival(self, Request send) except *
    cdef void advance(self, Stream stream) except *
    cdef void answer(self, Packet packet) except *
    cdef void push(self, Packet packet) except *
    cdef void serve(self, Stream stream) except *
