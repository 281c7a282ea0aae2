cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.sites cimport Context, Position
from rankscope.binary.tables cimport Vector


# A block's state in the search for loops.
cdef struct Visit:
    int header  # of the innermost loop around it (for a header, the next one out)
    int depth  # its place on the search path; 0 once left, -1 until reached
    int caller  # the block before it on the path
    int tried  # how many of its successors have been followed
    int loop  # the index of its innermost loop
    unsigned char is_header
    unsigned char irreducible
    unsigned char is_entry


@cython.final
cdef class Loop:
    cdef list children
    cdef list blocks
    cdef int header
    cdef int index
    cdef int end_index
    cdef uint64_t entry
    cdef bint irreducible
    cdef int vector_bits
    cdef int copies

    # Its place in the source.
    cdef Context context
    cdef Position position
    cdef Position first
    cdef int last_line
    cdef int step
    cdef bint headless
    cdef bint tests_last
    cdef set footprint

    cdef bint holds(self, int loop) noexcept
    cdef void absorb(self, Loop other) except *


@cython.final
cdef class LoopFinder:
    cdef FlowGraph graph
    cdef Vector store
    cdef Visit* visits
    cdef dict by_header

    cdef Loop find(self)
    cdef void _search(self, int start) noexcept
    cdef void _follow(self, int block, int successor) noexcept
    cdef void _tag(self, int block, int header) noexcept
    cdef Loop _loop_of(self, int header)
    cdef bint is_padding(self, int block) noexcept
    cdef int number(self, Loop loop, int index) except -1
    cdef bint leaves(self, int block, Loop loop) noexcept
    cdef bint is_test(self, int block, Loop loop) noexcept
    cdef int vector_bits(self, Loop loop) except -1
