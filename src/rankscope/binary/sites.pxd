cimport cython

from rankscope.binary.dwarf_unit cimport Function, Instance, Row, Unit
from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.tables cimport Vector


cdef struct Position:
    int file
    int line
    int column


# Where an instruction came from.
cdef struct Site:
    Position position
    int context
    int first_row  # the rows that start at the instruction,
    int end_row  # up to and excluding this one


@cython.final
cdef class Context:
    cdef Context caller
    cdef Function function
    cdef Position call
    cdef int index
    cdef int depth
    cdef int shared

    cdef bint holds(self, Context other) noexcept
    cdef Context common(self, Context other)


@cython.final
cdef class Sites:
    cdef bint dissolve_false_inlines
    cdef Vector store
    cdef dict by_instance
    cdef dict by_call

    # These describe the procedure that was mapped last.
    cdef Unit unit
    cdef Site* sites
    cdef Row* rows
    cdef list contexts

    cdef void map(self, FlowGraph graph, Unit unit, Function function) except *
    cdef void _map_lines(self, FlowGraph graph) except *
    cdef void _map_contexts(self, FlowGraph graph) except *
    cdef Context _context_of(self, Instance instance)
    cdef Context context(self, int op)
    cdef Position position_in(self, int op, Context level) noexcept
