cimport cython

from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.loops cimport Loop, LoopFinder
from rankscope.binary.sites cimport Context, Position, Sites
from rankscope.binary.tables cimport Vector


@cython.final
cdef class Placer:
    cdef FlowGraph graph
    cdef LoopFinder finder
    cdef Sites sites
    cdef bint forward_substitution
    cdef bint has_markers
    cdef bint from_gcc
    cdef bint openmp
    cdef bint simd
    cdef int directive_line

    # These describe the loop that is being placed.
    cdef Loop loop
    cdef Vector op_store
    cdef int* ops
    cdef int op_count
    cdef int file
    cdef int floor

    cdef void place_all(self, Loop root, bint openmp, int directive_line) except *
    cdef void _place(self, Loop loop) except *
    cdef void _gather(self, Loop loop) except *
    cdef bint _is_test(self, int op) noexcept
    cdef bint _begins_statement(self, int op) noexcept
    cdef Context _level(self)
    cdef void _choose_file(self) except *
    cdef bint _counts(self, Position position) noexcept
    cdef Position _earliest(self, int evidence) except *
    cdef Position _earliest_marker(self, int only_line) except *
    cdef int _first_own_row(self, int op) noexcept
    cdef bint _starts_outside(self, Position inside) noexcept
    cdef void _place_by_markers(self, Position test) except *
    cdef bint _is_header(self, Position marker) except -1
    cdef Position _marked_test(self) except *
    cdef Position _keyword_from(self, Position marker) except *
    cdef bint _has_code(self, int line) except -1
    cdef void _skip_lambdas(self, int test_line) except *
    cdef bint _is_lone_brace(self, Position marker) except -1
    cdef Position _marker_before(self, Position limit) noexcept
    cdef bint _is_directive(self, Position test) except -1
    cdef void _place_by_code(self, Position test) except *
    cdef bint _inner_loop_by(self, int line) except -1
    cdef void _measure(self) except *
    cdef void _place_governed(self, Loop loop, int governed_line) except *
    cdef int _line_before(self, Loop loop) except -1
