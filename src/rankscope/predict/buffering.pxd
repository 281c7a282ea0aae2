cimport cython

from rankscope.sim.pool cimport Pool
from rankscope.trace.action cimport Action
from rankscope.trace.program cimport Program


cdef struct Request:
    Action* action
    Request* next[2]  # among the unmatched, and in its slot
    int rank
    int holders  # the queues that it is in, and the rank that is in its blocking call
    long sequence  # of a collective
    bint is_done

cdef struct Queue:
    Request* first
    Request* last

cdef struct Slot:
    Queue requests
    Slot* next_used
    bint is_used

cdef struct Rank:
    Action* cursor
    Action* end
    Request* awaited
    Slot* slots
    Slot* used  # since the last wait for all
    size_t slot_count
    long visit
    bint takes_any_source, takes_any_tag


@cython.final
cdef class Rehearsal:
    cdef object trace
    cdef Pool requests
    cdef list storage, ready
    cdef Rank* ranks
    cdef Queue* unmatched
    cdef size_t mask
    cdef int size
    cdef long visits
    cdef dict entered, gathering

    cdef char* allocate(self, size_t size) except NULL
    cdef int advance(self, int number) except -1
    cdef bint wait(self, Rank* rank, Slot* slot, bint for_all) noexcept
    cdef bint wait_for_all(self, Rank* rank) noexcept
    cdef Request* start(self, int number, Action* action) except NULL
    cdef Queue* queue_of(self, Request* request, bint of_sends) noexcept
    cdef int post(self, Request* request) except -1
    cdef int enter(self, Request* request) except -1
    cdef int complete(self, Request* request) except -1
    cdef void let_go(self, Request* request) noexcept
    cdef int blocker(self, Request* request) except -2
    cdef list deadlock_behind(self, int number)
