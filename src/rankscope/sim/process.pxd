cimport cython

from rankscope.sim.machine cimport Node
from rankscope.sim.matching cimport Mailbox, Request
from rankscope.sim.sharing cimport Task
from rankscope.sim.slots cimport Slot
from rankscope.trace.action cimport Action
from rankscope.trace.program cimport Program


cdef enum:  # what a process does while the clock runs
    STARTING
    COMPUTING
    SLEEPING
    PAYING  # an overhead, or the delay of a test
    POLLING
    BLOCKED
    READY
    ENDED


@cython.final
cdef class Rank:
    cdef readonly int number
    cdef readonly double start, finish, compute_time, sleep_time
    cdef Node node
    cdef Mailbox mailbox
    cdef dict[object, Program] plans


@cython.final
cdef class Communicator:
    cdef readonly list entered
    cdef list[Rank] ranks
    cdef list hosts
    cdef dict places

    cdef Py_ssize_t place_of(self, Rank rank) except -1


@cython.final
cdef class Instance:
    cdef readonly object trace
    cdef readonly list[Rank] ranks
    cdef readonly list[Communicator] communicators
    cdef readonly list calls
    cdef readonly long long message_count
    cdef readonly double byte_count
    cdef object planner
    cdef bytes operation_codes
    cdef double flops_per_unit
    cdef Py_ssize_t planned_steps

    cdef Program plan(self, Rank rank, Action* call, Py_ssize_t place)


@cython.final
cdef class Process(Task):
    cdef readonly Instance instance
    cdef readonly Rank rank
    cdef int stage
    cdef readonly long sequence
    cdef list[Rank] peers
    cdef Program program
    cdef Action* cursor
    cdef Action* end
    cdef Action* call
    cdef Action epilogue
    cdef Process next_ready
    cdef Request completion
    cdef long long context
    cdef Slot unnamed
    cdef dict[object, Slot] slots
    cdef long pending
    cdef int state
    cdef object cause
    cdef double owed, since
    cdef bint has_paid

    cpdef unsigned char call_index(self) noexcept
    cdef void keep(self, Request request, int number) except *
    cdef void await_request(self, Request request) noexcept
    cdef void await_oldest(self, Action* wait) except *
    cdef void await_all(self, int number) except *
    cdef void await_slot(self, Slot slot) except *
