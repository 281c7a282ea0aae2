cimport cython

from rankscope.binary.evidence cimport Evidence
from rankscope.binary.loops cimport Loop
from rankscope.binary.normalise cimport Normaliser
from rankscope.binary.sites cimport Position


@cython.final
cdef class Placer(Evidence):
    cdef Normaliser normaliser
    cdef bint forward_substitution
    cdef bint from_gcc
    cdef bint openmp
    cdef bint simd

    cdef void place_all(self, Loop root, bint openmp, int directive_line) except *
    cdef void _place(self, Loop loop) except *
    cdef void _place_by_markers(self, Position test) except *
    cdef bint _borrows_its_line(self) except -1
    cdef void _mend_borrowed_line(self) except *
    cdef bint _is_at_its_body(self, Position test) except -1
    cdef bint _is_plain_statement(self, int line) except -1
    cdef bint _is_outdented(self, int line) except -1
    cdef bint _is_header(self, Position marker) except -1
    cdef Position _keyword_from(self, Position marker) except *
    cdef bint _is_lone_brace(self, Position marker) except -1
    cdef bint _is_directive(self, Position test) except -1
    cdef void _place_by_code(self, Position test) except *
    cdef void _place_governed(self, Loop loop, int governed_line) except *
    cdef int _line_before(self, Loop loop) except -1
