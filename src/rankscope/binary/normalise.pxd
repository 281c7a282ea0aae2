cimport cython

from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.loops cimport Loop, LoopFinder
from rankscope.binary.sites cimport Sites


@cython.final
cdef class Normaliser:
    cdef FlowGraph graph
    cdef LoopFinder finder
    cdef Sites sites
    cdef object callee

    cdef void dissolve_irreducible(self, Loop outer) except *
    cdef void dissolve_runtime_loops(self, Loop outer) except *
    cdef bint _is_runtime_loop(self, Loop loop) except -1
    cdef void merge_nests(self, Loop outer) except *
    cdef bint is_same_loop(self, Loop outer, Loop inner) except -1
    cdef void merge_copies(self, Loop outer) except *
    cdef bint _merge_into(self, list[Loop] originals, Loop loop) except -1
    cdef bint _are_copies(self, Loop one, Loop other) except -1
    cdef bint _lost_its_header(self, Loop loop, Loop original) except -1
    cdef set _footprint(self, Loop loop)
    cdef set _operations(self, Loop loop)
    cdef void merge_unsafely(self, Loop outer) except *
    cdef set _lines(self, Loop loop)
