cimport cython

from rankscope.sim.agenda cimport Agenda
from rankscope.sim.journal cimport Journal
from rankscope.sim.machine cimport Machine
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process


@cython.final
cdef class Scheduler:
    cdef Machine machine
    cdef Agenda agenda
    cdef Journal journal
    cdef Process first_ready, last_ready

    cdef void sleep(self, Process process, double delay, int state) except *
    cdef void compute(self, Process process, double flops, int state) except *
    cdef void make_ready(self, Process process) noexcept
    cdef Process pop_ready(self)
    cdef void block(self, Process process) noexcept
    cdef void wake(self, Process process) except *
    cdef void complete(self, Request request, Request cause) except *
