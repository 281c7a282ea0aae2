# The scopes of a procedure are stored in preorder, as 64-bit words. Each has a Record,
# then `extra` further words. Texts are indices into a list of strings.
from libc.stdint cimport uint64_t


cdef enum:  # Record.kind
    STATEMENT  # followed by the start and end of each of its ranges
    LOOP  # followed by LoopDetails
    INLINE  # followed by InlineDetails


cdef struct Record:
    unsigned short kind
    unsigned short depth
    unsigned int extra
    unsigned int file
    unsigned int line


cdef struct LoopDetails:
    uint64_t entry
    unsigned short irreducible
    unsigned short vector_bits
    unsigned int copies


cdef struct InlineDetails:
    unsigned int name
    unsigned int link_name
    unsigned int file
    unsigned int line


cdef Record* record_at(bytes records, Py_ssize_t* offset) except NULL
