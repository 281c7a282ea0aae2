cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.libdw_abi cimport Die
from rankscope.binary.tables cimport RangeMap, Vector


# A row of a line table, whose address is kept in a parallel array.
cdef struct Row:
    int file  # an index into DebugInfo.files, or 0 if unknown
    int line
    unsigned int discriminator
    unsigned short column
    unsigned char begins_statement
    unsigned char ends_sequence


@cython.final
cdef class SourceFiles:
    cdef list paths
    cdef dict indexes

    cdef int index(self, str path) except -1


@cython.final
cdef class Function:
    cdef readonly str name
    cdef readonly str link_name
    cdef readonly str language
    cdef readonly int file
    cdef readonly int line
    cdef public str shown


@cython.final
cdef class Instance:
    cdef readonly Instance caller
    cdef readonly Function function
    cdef readonly int call_file
    cdef readonly int call_line
    cdef readonly int depth
    cdef Die die


@cython.final
cdef class Unit:
    cdef SourceFiles sources
    cdef list warnings
    cdef Die die
    cdef char* end
    cdef readonly uint64_t offset
    cdef readonly str language
    cdef readonly str producer
    cdef bint loaded
    cdef bint has_markers
    cdef str folder
    cdef dict functions
    cdef dict file_ids
    cdef Vector addresses
    cdef Vector rows
    cdef list instances
    cdef RangeMap instance_map

    cdef void load(self) except *
    cdef void unload(self) except *
    cdef Die _entries(self) except *
    cdef void _read_lines(self) except *
    cdef char* _read_children(self, Die* parent, int caller, int nesting, bint local) except? NULL
    cdef int _add_instance(self, Die* die, int caller) except -2
    cdef int _file_id(self, char* path) except -1
    cdef int _file_attribute(self, Die* die, unsigned int name) except -1
    cdef Instance described(self, int index)
    cdef Function _function(self, Die* die)
    cdef Py_ssize_t rows_up_to(self, uint64_t address) noexcept
    cpdef Instance instance_at(self, uint64_t address)
    cpdef tuple line_at(self, uint64_t address)
    cdef tuple first_line_at(self, uint64_t address)
