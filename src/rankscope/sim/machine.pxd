cimport cython

from rankscope.sim.sharing cimport Path, Sharing


@cython.final
cdef class Piecewise:
    cdef object storage
    cdef double* rows
    cdef Py_ssize_t count

    cdef double at(self, double size) noexcept


@cython.final
cdef class Wire:
    cdef Py_ssize_t index
    cdef double bandwidth, latency


@cython.final
cdef class Protocol:
    cdef double eager_below, detached_below
    cdef Piecewise latency_factor, bandwidth_factor
    cdef Piecewise send_overhead, isend_overhead, receive_overhead


@cython.final
cdef class Node:
    cdef Py_ssize_t host
    cdef double speed, rested_at
    cdef long cores, rank_count
    cdef Path processor
    cdef Protocol remote, local


@cython.final
cdef class Route(Path):
    cdef double latency
    cdef Protocol sending, receiving
    cdef Node shaper
    cdef bint is_stream


@cython.final
cdef class Machine:
    cdef object platform, settings, find_route
    cdef Sharing sharing
    cdef double weight_s, tcp_window, burst
    cdef bint is_ideal, has_cross_traffic, has_send_overheads, has_streams
    cdef Protocol remote, local
    cdef dict[object, Node] nodes
    cdef dict[object, Wire] wires
    cdef dict[object, Route] routes

    cdef Protocol protocol(self, settings)
    cdef Node node(self, Py_ssize_t host)
    cdef Path processor(self, Node node)
    cdef list[Wire] wires_between(self, Py_ssize_t source, Py_ssize_t target)
    cdef void load(self, Route route, list[Wire] wires, double load) except *
    cdef Route route(self, Node source, Node target)
    cdef Route make_route(self, Py_ssize_t source, Py_ssize_t target)
