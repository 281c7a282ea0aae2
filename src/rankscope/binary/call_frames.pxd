cimport cython
from libc.stdint cimport uint64_t

from rankscope.binary.tables cimport Vector


cdef enum:
    MOST_REGISTERS = 33  # enough for aarch64
    CFA = 33  # stands beside the registers, so that recipes can name it
    BY_EXPRESSION = -1


# A value is `base + offset`, or the word at that address if `loaded`.
cdef struct Recipe:
    int target
    int base
    uint64_t offset
    bint loaded


# Dwarf_Op.
cdef struct Op:
    unsigned char code
    uint64_t number
    uint64_t number2
    uint64_t offset


cdef struct FrameFunctions:
    int (*addrframe)(void*, uint64_t, void**) noexcept
    int (*info)(void*, void*, void*, unsigned char*) noexcept
    int (*cfa)(void*, Op**, size_t*) noexcept
    int (*recover)(void*, int, Op*, Op**, size_t*) noexcept


@cython.final
cdef class Rule:
    cdef Vector recipes  # the CFA's comes first
    cdef uint64_t kept  # a bit for each register that the caller still has
    cdef bint is_signal
    cdef bint is_outermost
    cdef bint is_guess
    cdef dict expressions

    cpdef void add(self, int target, int base, uint64_t offset, bint loaded) except *
    cdef void add_expression(self, int target, Op* ops, size_t count) except *


@cython.final
cdef class CallFrames:
    cdef object elf
    cdef dict rules
    cdef size_t eh_frame

    cpdef Rule rule_at(self, uint64_t address)
    cdef Rule _read(self, size_t table, uint64_t address)
