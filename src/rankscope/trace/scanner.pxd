cimport cython


cdef enum:
    KEPT_FIELDS = 8  # a rank, a name, and the six arguments of sendRecv


cdef struct Field:
    const unsigned char* start
    const unsigned char* stop
    long long digits  # its value, if it is plain digits that a double holds; or -1


@cython.final
cdef class Scanner:
    cdef object blocks
    cdef bytes block
    cdef const unsigned char* position
    cdef const unsigned char* end
    cdef Field[KEPT_FIELDS] fields
    cdef const unsigned char* last_stop
    cdef int count
    cdef int line

    cdef bint advance(self) except -1
    cdef void split(self) noexcept
    cdef bytes field(self, int index)
    cdef bytes rest(self, int index)
    cdef unsigned long long word(self, int index) noexcept
    cdef double number(self, int index) except? -1
    cdef int integer(self, int index, str what) except? -1
