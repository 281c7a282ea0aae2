# What compiled code uses of libdw. These layouts and numbers are fixed by its ABI and
# by the DWARF standard.
from libc.stdint cimport uint64_t


cdef struct Die:
    void* position
    void* unit
    void* abbreviation
    long padding


cdef struct Attribute:
    unsigned int code
    unsigned int form
    void* value
    void* unit


cdef struct Libdw:
    int (*next_unit)(void*, uint64_t, uint64_t*, size_t*, void*, void*, void*, void*, void*, void*) noexcept
    Die* (*offdie)(void*, uint64_t, Die*) noexcept
    int (*cu_info)(void*, void*, unsigned char*, Die*, Die*, void*, void*, void*) noexcept
    int (*child)(Die*, Die*) noexcept
    int (*siblingof)(Die*, Die*) noexcept
    int (*haschildren)(Die*) noexcept
    int (*tag)(Die*) noexcept
    int (*hasattr)(Die*, unsigned int) noexcept
    Attribute* (*attr)(Die*, unsigned int, Attribute*) noexcept
    Attribute* (*attr_integrate)(Die*, unsigned int, Attribute*) noexcept
    int (*formudata)(Attribute*, uint64_t*) noexcept
    char* (*formstring)(Attribute*) noexcept
    Die* (*formref_die)(Attribute*, Die*) noexcept
    Py_ssize_t (*ranges)(Die*, Py_ssize_t, uint64_t*, uint64_t*, uint64_t*) noexcept
    int (*getsrcfiles)(Die*, void**, size_t*) noexcept
    char* (*filesrc)(void*, size_t, void*, void*) noexcept
    int (*getsrclines)(Die*, void**, size_t*) noexcept
    void* (*onesrcline)(void*, size_t) noexcept
    int (*lineaddr)(void*, uint64_t*) noexcept
    int (*lineno)(void*, int*) noexcept
    int (*linecol)(void*, int*) noexcept
    int (*linediscriminator)(void*, unsigned int*) noexcept
    char* (*linesrc)(void*, void*, void*) noexcept
    int (*linebeginstatement)(void*, unsigned char*) noexcept
    int (*lineendsequence)(void*, unsigned char*) noexcept


cdef enum:
    DW_UT_skeleton = 0x04
    DW_UT_split_compile = 0x05

    DW_TAG_class_type = 0x02
    DW_TAG_lexical_block = 0x0b
    DW_TAG_compile_unit = 0x11
    DW_TAG_structure_type = 0x13
    DW_TAG_union_type = 0x17
    DW_TAG_inlined_subroutine = 0x1d
    DW_TAG_module = 0x1e
    DW_TAG_catch_block = 0x25
    DW_TAG_subprogram = 0x2e
    DW_TAG_try_block = 0x32
    DW_TAG_namespace = 0x39
    DW_TAG_partial_unit = 0x3c
    DW_TAG_type_unit = 0x41
    DW_TAG_skeleton_unit = 0x4a

    DW_AT_name = 0x03
    DW_AT_stmt_list = 0x10
    DW_AT_low_pc = 0x11
    DW_AT_language = 0x13
    DW_AT_comp_dir = 0x1b
    DW_AT_producer = 0x25
    DW_AT_abstract_origin = 0x31
    DW_AT_decl_file = 0x3a
    DW_AT_decl_line = 0x3b
    DW_AT_declaration = 0x3c
    DW_AT_ranges = 0x55
    DW_AT_call_file = 0x58
    DW_AT_call_line = 0x59
    DW_AT_linkage_name = 0x6e
    DW_AT_MIPS_linkage_name = 0x2007
