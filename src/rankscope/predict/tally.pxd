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


cdef enum:
    SUSPECTS = 8


cdef struct Suspect:  # a rank that is waited for, or else one that spends time itself
    int rank
    double seconds
    int waiter  # in its longest spell; -1 if nobody waits
    double longest


@cython.final
cdef class Charge:
    cdef readonly int cause, site, call
    cdef readonly double seconds
    cdef Suspect[SUSPECTS] suspects

    cdef void add(self, int rank, int peer, double seconds) noexcept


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
