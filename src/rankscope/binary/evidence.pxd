from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.loops cimport Loop, LoopFinder
from rankscope.binary.sites cimport Context, Position, Sites
from rankscope.binary.tables cimport Vector


cdef enum:  # Which instructions to believe. Compilers rarely move a branch or a call.
    TESTS, TRANSFERS, ALL_CODE


cdef class Evidence:
    cdef FlowGraph graph
    cdef LoopFinder finder
    cdef Sites sites
    cdef bint has_markers
    cdef int directive_line

    # These describe the loop that was gathered last.
    cdef Loop loop
    cdef Vector op_store
    cdef int* ops
    cdef int op_count
    cdef int file
    cdef int floor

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
    cdef int _indent(self, Position line) noexcept
    cdef int _last_marker(self, int line) noexcept
    cdef Position _marked_test(self) except *
    cdef bint _has_code(self, int line) except -1
    cdef void _skip_lambdas(self, int test_line) except *
    cdef Position _marker_before(self, Position limit) noexcept
    cdef bint _inner_loop_by(self, int line) except -1
    cdef void _measure(self) except *
