cimport cython

from rankscope.predict.tally cimport Place, Tally
from rankscope.predict.traffic cimport Traffic
from rankscope.sim.journal cimport Journal
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Process


cdef struct Transit:  # seconds; single precision, since they only split a step
    float overhead
    float latency
    float bandwidth
    float contention


@cython.final
cdef class Step:
    cdef Step previous
    cdef double end
    cdef Transit transit
    cdef int rank, site
    cdef unsigned int collective
    cdef unsigned char call, cause

    cdef double start(self) noexcept
    cdef Place place(self) noexcept


@cython.final
cdef class Ledger:
    cdef Tally tally
    cdef object busy
    cdef Step latest

    cdef void extend_to(self, Step last) except *


@cython.final
cdef class Accountant(Journal):
    cdef readonly Tally waiting
    cdef readonly Traffic traffic
    cdef bint ranks_share_sites
    cdef int size
    cdef Ledger settled
    cdef Step last
    cdef long until_settling

    cdef Step extend(self, Process process, Step previous, double now, int cause, Transit transit)
    cdef void settle(self) except *
    cdef void charge_message(self, Process process, Request request, Request send, Step step) except *
    cdef void charge_collective(self, Process process, Step step) except *
