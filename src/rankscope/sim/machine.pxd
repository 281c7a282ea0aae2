cimport cython

from rankscope.sim.sharing cimport Path, Sharing


@cython.final
@cython.no_gc
cdef class Piecewise:
    cdef object storage
    cdef double* rows
    cdef Py_ssize_t count

    cdef double at(self, double size) noexcept


@cython.final
@cython.no_gc
cdef class Wire:
    cdef object index
    cdef double bandwidth, latency


@cython.final
@cython.no_gc
cdef class Route(Path):
    cdef double latency


@cython.final
@cython.no_gc
cdef class Node:
    cdef Py_ssize_t host
    cdef double speed
    cdef long cores, rank_count
    cdef Path processor
    cdef Piecewise send_overhead, isend_overhead, receive_overhead


@cython.final
cdef class Machine:
    cdef object platform
    cdef Sharing sharing
    cdef double weight_s, tcp_window
    cdef bint has_cross_traffic, has_receive_overheads
    cdef dict overheads
    cdef dict[object, Node] nodes
    cdef dict[object, Wire] wires
    cdef dict[object, Route] routes

    cdef Node node(self, Py_ssize_t host)
    cdef Path processor(self, Node node)
    cdef Wire wire(self, Py_ssize_t link)
    cdef Route route(self, Node source, Node target)
    cdef Route make_route(self, Py_ssize_t source, Py_ssize_t target)
