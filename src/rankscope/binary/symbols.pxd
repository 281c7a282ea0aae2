cimport cython
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from rankscope.binary.tables cimport Vector


cdef struct ElfSymbol:  # Elf64_Sym
    uint32_t name
    unsigned char info
    unsigned char other
    uint16_t section
    uint64_t value
    uint64_t size


cdef struct ElfRelocation:  # Elf64_Rela
    uint64_t slot
    uint32_t type
    uint32_t symbol
    int64_t addend


# One name of a function. The texts lie in the strings of a Table.
cdef struct Alias:
    uint64_t address
    uint64_t size
    char* name
    char* unit


@cython.final
cdef class Table:
    cdef bytes entries
    cdef bytes names
    cdef Py_ssize_t count

    cdef ElfSymbol* symbol(self, Py_ssize_t index) noexcept
    cdef char* name(self, Py_ssize_t index) noexcept


@cython.final
cdef class SymbolTable:
    cdef object elf
    cdef list tables
    cdef bint indexed
    cdef Vector alias_store
    cdef Vector address_store
    cdef Alias* sorted
    cdef Py_ssize_t count
    cdef dict by_name
    cdef dict by_slot

    cdef list _tables(self)
    cdef void _index(self) except *
    cdef Py_ssize_t _up_to(self, uint64_t address) except -1
