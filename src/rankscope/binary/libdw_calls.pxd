from rankscope.binary.libdw_abi cimport Die, Libdw
from rankscope.binary.tables cimport RangeMap

cdef Libdw dw

cdef void bind(void* slot, str name) except *
cdef void bind_functions() except *
cdef str text_of(Die* die, unsigned int name)
cdef int number_of(Die* die, unsigned int name) noexcept
cdef bint claim_ranges(Die* die, RangeMap owners, int owner, int previous) except -1
