cimport cython

from rankscope.sim.machine cimport Route
from rankscope.sim.sharing cimport Task


ctypedef unsigned char Flag


cdef enum:
    RECENT = 37  # a prime, so that a grid's neighbours seldom collide
    LONG_WALK = 64  # requests passed over, after which a channel is indexed


@cython.final
cdef class Request(Task):
    cdef readonly object owner
    cdef Request next, next_in_slot, partner
    cdef Route route
    cdef double size, overhead, started_at, latency, work
    cdef readonly long long context
    cdef long order
    cdef object cause
    cdef readonly int peer, tag, site
    cdef signed char datatype
    cdef readonly Flag is_send, is_awaited
    cdef Flag is_detached, is_eager, is_draining, has_arrived, is_done, is_spent


@cython.final
cdef class Index:
    cdef dict queues

    cdef tuple keys(self, Request request)
    cdef void add(self, Request request) except *
    cdef void remove(self, Request request) except *
    cdef Request oldest(self, bint is_send, long long context, int tag)
    cdef Request search(self, Request other)
    cdef list[Request] requests(self)


@cython.final
cdef class Channel:
    cdef Request first, last
    cdef Index index
    cdef int sender, send_count, receive_count
    cdef Route route

    cdef void append(self, Request request) except *
    cdef Request search(self, Request other, bint removes)
    cdef void move_to_index(self) except *
    cdef void remove(self, Request request, Request previous) except *
    cdef list[Request] requests(self)


@cython.final
cdef class Mailbox:
    cdef Index arrivals
    cdef dict[object, Channel] channels
    cdef Channel wildcards
    cdef void* recent[RECENT]  # borrowed from the dict, and much faster than it

    cdef Channel channel(self, int sender)
    cdef Request post_send(self, Request send, Channel channel)
    cdef Request post_receive(self, Request receive, int sender)
    cdef Request probe(self, Request receive, int sender)
    cdef Request oldest_send(self, Request receive)
    cdef list[Request] take_unmatched(self)
    cdef void forget_idle_channels(self)
    cdef dict take_channels(self)
