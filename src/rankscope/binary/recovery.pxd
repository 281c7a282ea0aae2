cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.dwarf cimport DebugInfo
from rankscope.binary.dwarf_unit cimport Function, Instance, Unit
from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.loops cimport Loop, LoopFinder
from rankscope.binary.normalise cimport Normaliser
from rankscope.binary.placement cimport Placer
from rankscope.binary.sites cimport Sites
from rankscope.binary.tree cimport TreeBuilder


@cython.final
cdef class Recovery:
    cdef object symboliser
    cdef object layout
    cdef object options
    cdef DebugInfo debug_info
    cdef bint links_openmp
    cdef dict callees
    cdef readonly FlowGraph graph
    cdef LoopFinder finder
    cdef Sites sites
    cdef Placer placer
    cdef Normaliser normaliser
    cdef TreeBuilder builder

    cdef object _procedure(self, uint64_t entry, Unit unit)
    cdef Function _declaration(self, Unit unit, uint64_t entry)
    cdef tuple _names(self, uint64_t entry, Function function)
    cdef void _shape_loops(self, Loop root, bint has_lines, int directive_line) except *
    cdef void _describe(self, Loop outer) except *
    cdef bint _shares_work(self) except -1
