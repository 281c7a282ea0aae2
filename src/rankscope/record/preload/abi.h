/* The MPI that this process has loaded, whichever it turns out to be.
 *
 * The library links no MPI, so that it is inert in launchers and scripts, and cannot be
 * built for the wrong one. What it would read in mpi.h is fixed by each family's ABI. */
#pragma once

#include <stddef.h>

#include "calls.h"

struct abi {
    size_t handle_size, status_size;
    size_t source_offset, tag_offset; /* in a status */
    int any_source, proc_null;
    int cartesian, graph;
    word status_ignore, in_place;
    word comm_world, comm_self, comm_null, request_null, datatype_null;
};

enum { ABI_THREAD_MULTIPLE = 3, ABI_ANY_TAG = -1, ABI_MAX_NAME = 256, ABI_MAX_STATUS = 32 };

/* The queries that the library makes. None of them communicates. */
struct queries {
    int (*Query_thread)(int *);
    int (*Comm_rank)(word, int *);
    int (*Comm_size)(word, int *);
    int (*Comm_group)(word, word *);
    int (*Comm_remote_group)(word, word *);
    int (*Comm_test_inter)(word, int *);
    int (*Comm_get_parent)(word *);
    int (*Comm_get_name)(word, char *, int *);
    int (*Group_size)(word, int *);
    int (*Group_translate_ranks)(word, int, const int *, word, int *);
    int (*Group_free)(word *);
    int (*Type_size_x)(word, int64_t *);
    int (*Test_cancelled)(const void *, int *);
    int (*Request_get_status)(word, int *, void *);
    int (*Topo_test)(word, int *);
    int (*Cartdim_get)(word, int *);
    int (*Cart_shift)(word, int, int, int *, int *);
    int (*Graph_neighbors_count)(word, int, int *);
    int (*Graph_neighbors)(word, int, int, int *);
    int (*Dist_graph_neighbors_count)(word, int *, int *, int *);
    int (*Dist_graph_neighbors)(word, int, int *, int *, int, int *, int *);
};

extern struct abi abi;
extern struct queries mpi;

/* Finds a definition outside this library, even in one that was opened privately. */
void *find_hidden_symbol(const char *name);
bool is_ours(const void *address);
/* Fills `abi` and `mpi`. Returns false for an MPI of neither family. */
bool bind_mpi(void);

/* A handle that was passed by value: the upper half of a 32-bit one is undefined. */
static inline word as_handle(word value)
{
    return abi.handle_size == sizeof(word) ? value : (uint32_t)value;
}

static inline const void *handle_address(const void *handles, size_t index)
{
    return (const char *)handles + index * abi.handle_size;
}

static inline word load_handle(const void *address)
{
    return abi.handle_size == sizeof(word) ? *(const word *)address : *(const uint32_t *)address;
}

static inline int status_source(const void *status)
{
    return *(const int *)((const char *)status + abi.source_offset);
}

static inline int status_tag(const void *status)
{
    return *(const int *)((const char *)status + abi.tag_offset);
}

static inline int64_t type_size(word type)
{
    int64_t size = 0;
    if (type && type != abi.datatype_null)
        mpi.Type_size_x(type, &size);
    return size;
}
