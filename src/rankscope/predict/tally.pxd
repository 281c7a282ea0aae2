cimport cython


cdef enum:  # the indexes of CAUSES
    COMPUTE
    SLEEP
    OVERHEAD
    LATENCY
    BANDWIDTH
    CONTENTION
    LATE_SENDER
    LATE_RECEIVER
    IMBALANCE


cdef struct Place:
    int rank
    int site
    int call  # indexes process.CALL_NAMES


@cython.final
cdef class Charge:
    cdef readonly int cause, rank, site, call, peer
    cdef readonly double seconds
    cdef double largest


@cython.final
cdef class Tally:
    cdef bint ranks_share_sites
    cdef dict[object, Charge] charges
    cdef double floor
    cdef object storage
    cdef double* by_call

    cdef int add(self, int cause, Place place, int peer, double seconds) except -1
    cdef int charge(self, int cause, Place place, int peer, double seconds) except -1
    cdef void prune(self) except *
