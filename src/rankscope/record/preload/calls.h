/* What the generated entry points share with the core.
 *
 * No intercepted call takes a floating-point argument, so each argument is one machine
 * word, whatever the MPI makes of its handles. Every entry point takes as many words as
 * the longest call has, and passes them all on: the callee ignores the surplus. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "format.h"

typedef uintptr_t word;

/* The path of a common call is inlined whole. What stays out of line takes its `struct call`
 * by value, so that the original can live in registers. */
#define ALL_INLINED __attribute__((flatten))
#define ALWAYS_INLINED inline __attribute__((always_inline, flatten))
#define OUT_OF_LINE __attribute__((noinline))
#define RARE __attribute__((noinline, cold))

#define PARAMETERS                                                                                 \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k,        \
        word l, word m, word n

enum role {
    COMM,
    NEW_COMM,
    OLD_COMM,
    ROOT,
    DESTINATION,
    SEND_TAG,
    SEND_BUFFER,
    SEND_COUNT,
    SEND_COUNTS,
    SEND_TYPE,
    SEND_TYPES,
    SOURCE,
    RECEIVE_TAG,
    RECEIVE_BUFFER,
    RECEIVE_COUNT,
    RECEIVE_COUNTS,
    RECEIVE_TYPE,
    RECEIVE_TYPES,
    REQUEST,
    REQUEST_COUNT,
    REQUEST_VALUE,
    MESSAGE,
    STATUS,
    FLAG,
    INDEX,
    ENDED,
    INDICES,
    ROLE_COUNT,
};

enum form { BLOCKING, IMMEDIATE, PERSISTENT, POLLING };

struct call;
typedef void (*hook)(struct call *);

/* What to do around the calls of one kind. Either function may be missing. */
struct family {
    hook before, after;
};

/* One row of the table of calls. */
struct signature {
    const char *name;
    const struct family *family;
    uint8_t form;
    uint8_t variant; /* an enum send_mode or an enum pattern */
    bool is_large;
    uint8_t position[ROLE_COUNT]; /* from 1; 0 if no argument has that role */
};

/* A symbol that this library defines, and the definition that it hides. */
struct entry {
    const char *symbol;
    const struct signature *signature;
    int (*hidden)(PARAMETERS);
    void *last_return_address; /* and its site, to spare a loop the look-up */
    uint32_t last_site;
};

extern const char *const c_entry_symbols[]; /* ends with NULL */

/* Arguments count from 1. The zero before them stands in for the roles that a call lacks. */
int intercept(struct entry *entry, void *return_address, word *arguments);
int intercept_fortran(struct entry *entry, void *return_address, word *arguments);

#define ENTRY(name, row, handler)                                                                  \
    __attribute__((visibility("default"))) int name(PARAMETERS)                                    \
    {                                                                                              \
        static struct entry entry = {.symbol = #name, .signature = row};                           \
        word arguments[] = {0, a, b, c, d, e, f, g, h, i, j, k, l, m, n};                          \
        return handler(&entry, __builtin_return_address(0), arguments);                            \
    }
#define FORTRAN_ENTRY(name) ENTRY(name, 0, intercept_fortran)
