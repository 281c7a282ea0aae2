cimport cython
from libc.stdint cimport uint16_t, uint64_t

from rankscope.binary.tables cimport Vector


cdef enum:  # Op.flow
    NEXT, CALL, JUMP, BRANCH, RETURN, TRAP

cdef enum:  # Op.role
    PLAIN, PADDING, TEARDOWN, ATOMIC, SCALAR, PACKED, PACKED_MOVE

cdef enum:
    MNEMONIC_SLOTS = 8192


# As much of an instruction as control flow and loops need.
cdef struct Op:
    uint64_t address
    uint64_t target  # where it goes, or the GOT slot that says so, or 0
    uint16_t mnemonic  # equal for equal mnemonics
    uint16_t vector_bits
    unsigned char size
    unsigned char flow
    unsigned char role
    unsigned char indirect


cdef struct Mnemonic:
    uint64_t hash
    unsigned char flow
    unsigned char role


# cs_insn of Capstone 5.
cdef struct Decoded:
    unsigned int id
    uint64_t address
    uint16_t size
    unsigned char code[24]
    char mnemonic[32]
    char operands[160]
    void* detail


cdef struct Capstone:
    Decoded* (*malloc)(size_t) noexcept
    void (*free)(Decoded*, size_t) noexcept
    unsigned char (*disasm_iter)(size_t, unsigned char**, size_t*, uint64_t*, Decoded*) noexcept
    int (*regs_access)(size_t, Decoded*, uint16_t*, unsigned char*, uint16_t*, unsigned char*) noexcept
    char* (*reg_name)(size_t, unsigned int) noexcept
    int (*close)(size_t*) noexcept


@cython.final
cdef class Engine:
    cdef size_t handle
    cdef Decoded* decoded

    cdef bint decode(self, unsigned char* code, size_t size, uint64_t address) noexcept


@cython.final
cdef class Decoder:
    cdef readonly object elf
    cdef readonly object architecture
    cdef Engine quick
    cdef Engine detailed
    cdef Vector mnemonics
    cdef tuple vector_widths
    cdef dict register_names

    cdef void sweep(self, uint64_t start, uint64_t end, Vector ops) except *
    cdef void _read(self, unsigned char* code, size_t size, uint64_t address, Op* op) except *
    cdef int _classify(self, char* mnemonic) except -1
    cdef int _vector_bits(self, char* operands) except -1
    cdef frozenset _written(self)
