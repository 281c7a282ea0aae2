cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.decoder cimport Decoder, Op
from rankscope.binary.tables cimport Vector


# A transfer between instructions, other than falling through.
cdef struct Edge:
    int source
    int target
    int next_out  # the next edge from the same source, or -1
    int next_in  # the next edge to the same target, or -1


# What the graph knows about an instruction.
cdef struct Links:
    int first_out
    int first_in
    int block


cdef struct Block:
    int first  # its instructions are first to last, inclusive
    int last
    int successors  # where they start in FlowGraph.successors
    int successor_count


@cython.final
cdef class FlowGraph:
    cdef Decoder decoder
    cdef object layout
    cdef object returns
    cdef Vector op_store
    cdef Vector address_store
    cdef Vector link_store
    cdef Vector edge_store
    cdef Vector block_store
    cdef Vector successor_store

    # These describe the procedure that was built last.
    cdef Op* ops
    cdef Links* links
    cdef int op_count
    cdef Block* blocks
    cdef int* successors
    cdef int block_count
    cdef int entry_block

    cdef void build(self, uint64_t entry, list parts) except *
    cdef int index_of(self, uint64_t address) noexcept
    cdef bint falls_through(self, int index) noexcept
    cdef void _connect(self, int source, int target) except *
    cdef list _connect_jumps(self, uint64_t entry)
    cdef void _connect_landing_pads(self, uint64_t part) except *
    cdef void _connect_tables(self, object jumps) except *
    cdef void _cut_after_final_calls(self) except *
    cdef void _form_blocks(self) except *
