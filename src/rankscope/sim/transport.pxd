cimport cython

from rankscope.sim.agenda cimport Agenda
from rankscope.sim.machine cimport Node, Protocol, Route
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process, Rank
from rankscope.sim.scheduler cimport Scheduler
from rankscope.sim.streams cimport Streams
from rankscope.trace.action cimport Action


@cython.final
cdef class Transport:
    cdef Scheduler scheduler
    cdef Agenda agenda
    cdef long request_count, channel_count
    cdef dict probes
    cdef Streams streams

    cdef double send_overhead(self, Process process, Action* send) except -1
    cdef Request request(self, Process process, Action* action)
    cdef Request send(self, Process process, Action* action)
    cdef Request receive(self, Process process, Action* action)
    cdef bint has_message(self, Process process, Action* action) except -1
    cdef Request probe(self, Process process, Action* action)
    cdef void answer_probe(self, Rank rank, Process sender) except *
    cdef void pair(self, Request send, Request receive, Process last) except *
    cdef void launch(self, Request send, Process last) except *
    cdef void advance(self, Request send) except *
    cdef double after_burst(self, Node node, Route route, double work) noexcept
