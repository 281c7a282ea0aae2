cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.flow cimport FlowGraph
from rankscope.binary.loops cimport Loop, LoopFinder
from rankscope.binary.sites cimport Context, Position, Sites
from rankscope.binary.tables cimport Vector


# Consecutive instructions of one statement.
cdef struct Run:
    uint64_t start
    uint64_t end
    int statement
    int next  # the statement's next run, or -1


cdef struct Node:
    int kind
    int loop  # the loop that it is, or else the innermost one around it
    int context
    Position position
    int parent
    int first_child
    int next_sibling
    int same_hash  # the previous node in its chain of TreeBuilder.buckets
    int first_run
    int last_run
    int moved_to  # the statement that takes its code, which may be itself
    bint has_call
    bint has_code


cdef struct Ranked:
    uint64_t key
    int node


@cython.final
cdef class TreeBuilder:
    cdef FlowGraph graph
    cdef LoopFinder finder
    cdef Sites sites
    cdef object symboliser
    cdef list files
    cdef bint coalesce
    cdef bint drop_empty
    cdef readonly dict strings
    cdef list loops
    cdef list loop_nodes
    cdef Vector node_store
    cdef Vector run_store
    cdef Vector bucket_store
    cdef Vector ranked
    cdef Vector output
    cdef Node* nodes

    cdef bytes build(self, Loop root)
    cdef int _add(self, int kind, int parent, int loop, int context, Position position) except -1
    cdef int* _bucket(self, int context, Position position) noexcept
    cdef int _find(self, int kind, int loop, int context, Position position) noexcept
    cdef void _add_loops(self, Loop loop, int node) except *
    cdef int _scope(self, Loop loop, Context context) except -1
    cdef void _add_statements(self) except *
    cdef void _move_to_deepest(self, int statement) except *
    cdef void _assign_runs(self) noexcept
    cdef void _write_children(self, int parent, int depth) except *
    cdef void _write(self, int index, int depth) except *
    cdef unsigned int _text(self, str text) except? 0
