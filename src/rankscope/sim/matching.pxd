cimport cython

from rankscope.sim.machine cimport Route


@cython.final
@cython.trashcan(True)
cdef class Request:
    cdef readonly object owner
    cdef Request next, partner
    cdef Route route
    cdef double size, overhead, posted_at, started_at, latency, work
    cdef readonly long long context
    cdef long order
    cdef Py_ssize_t cause
    cdef readonly int peer, tag, site
    cdef signed char datatype
    cdef readonly bint is_send, is_awaited
    cdef bint is_detached, is_eager, is_draining, has_arrived
    cdef bint is_done, is_spent


@cython.final
@cython.no_gc
cdef class Queue:
    cdef Request first, last

    cdef void append(self, Request request)
    cdef Request search(self, Request other, bint removes)


@cython.final
@cython.no_gc
cdef class Channel:
    cdef Queue sends, receives
    cdef Route route


@cython.final
@cython.no_gc
cdef class Mailbox:
    cdef dict[object, Channel] channels
    cdef Queue wildcards
    cdef object arrivals

    cdef Channel channel(self, sender)
    cdef Request post_send(self, Request send, Channel channel)
    cdef Request post_receive(self, Request receive, sender)
    cdef Request probe(self, Request receive, sender)
    cdef Request oldest_send(self, Request receive)
    cdef list[Request] take_unmatched(self)
    cdef void forget_idle_channels(self)
