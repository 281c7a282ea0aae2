cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.dwarf_unit cimport SourceFiles, Unit
from rankscope.binary.libdw_abi cimport Die
from rankscope.binary.tables cimport RangeMap


@cython.final
cdef class DebugInfo:
    cdef object elf
    cdef readonly list files
    cdef readonly list warnings
    cdef readonly list units
    cdef SourceFiles sources
    cdef RangeMap unit_map

    cdef void _list_units(self, void* handle) except *
    cdef void _add_unit(self, Die* die, uint64_t offset, uint64_t size) except *
    cpdef Unit unit_at(self, uint64_t address)
