/* An intercepted call, and what the families of calls ask of one another.
 *
 * A family's functions run with the library's lock held, and may query MPI: a thread
 * that is already inside an intercepted call passes straight through any other. */
#pragma once

#include "abi.h"
#include "state.h"

struct thread {
    const word *current; /* the arguments of the call that it is in, on its stack */
    uint16_t caller;
    void *fortran_return_address;
    void *scratch;
    size_t scratch_size;
};

struct call {
    const struct signature *signature;
    word *arguments;
    struct thread *thread;
    uint32_t site;
    int error;
    bool is_fruitless; /* a poll that found nothing */
    /* What `before` leaves for `after`. */
    struct communicator *communicator;
    struct operation *operation;
    struct operation **awaited;
};

static inline bool has(const struct call *call, enum role role)
{
    return call->signature->position[role] != 0;
}

static inline word argument(const struct call *call, enum role role)
{
    return call->arguments[call->signature->position[role]];
}

static inline int int_argument(const struct call *call, enum role role)
{
    return (int)argument(call, role);
}

static inline void *pointer_argument(const struct call *call, enum role role)
{
    return (void *)argument(call, role);
}

static inline int int_result(const struct call *call, enum role role)
{
    return *(int *)pointer_argument(call, role);
}

static inline int64_t count_argument(const struct call *call, enum role role)
{
    word count = argument(call, role);
    return call->signature->is_large ? (int64_t)count : (int)count;
}

static inline struct caller *caller_of(const struct call *call)
{
    return &state->callers[call->thread->caller];
}

/* lock.c */
/* Called by the thread that has started MPI, before any other may call it. */
void expect_threads(void);
void lock_library(void);
void unlock_library(void);

/* intercept.c */
void stop_observing(enum phase phase);
/* Stops observing, and lets the job run on. */
void give_up(const char *reason);
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
/* Memory that lasts until the thread asks again. NULL if there is none. */
void *scratch_memory(struct call *call, size_t size);
/* Makes the call write statuses to `spare` if the program does not want them. */
void demand_status(struct call *call, void *spare);

/* lifetime.c */
extern const struct family initialization_family;

/* retraction.c */
void retract_missing_calls(void);

/* sites.c and python.c */
uint32_t find_site(struct entry *entry, void *return_address);
uint32_t add_site(struct site site);
bool is_mpi4py(const char *module);
/* Refines a site within mpi4py to the line of Python that is running. */
uint32_t find_python_site(uint32_t native_site);

/* communicators.c */
void add_predefined_communicators(void);
void free_world_group(void);
struct communicator *find_communicator(word handle);
void release_communicator(struct communicator *communicator);
/* Translates a rank that a call names, which may be a wildcard or MPI_PROC_NULL. */
int world_rank(const struct communicator *communicator, int rank);

static inline struct communicator *communicator_of(const struct operation *operation)
{
    return &state->communicators[operation->communicator];
}

/* channels.c */
struct channel *find_channel(const struct operation *operation);
void remove_channels(struct communicator *communicator);

/* operations.c */
static inline uint32_t slot_of(const struct operation *operation)
{
    return operation - state->operations;
}

static inline struct operation *twin_of(const struct operation *operation)
{
    return operation->twin ? &state->operations[operation->twin] : NULL;
}

static inline bool is_wildcard(const struct operation *operation)
{
    return operation->peer == ANY_PEER || operation->tag == ANY_TAG;
}

/* The slot in which the recording keeps a call's operation: none, if the call blocks. */
static inline uint32_t request_slot(const struct call *call)
{
    return has(call, REQUEST) ? slot_of(call->operation) : 0;
}

/* Describes what a call does on its communicator, and starts it unless it is persistent. */
struct operation *open_operation(struct call *call, enum kind kind, int peer, int tag,
                                 int64_t bytes);
/* Ends a blocking or failed call's operation, or files it under the call's request. */
void settle_operation(struct call *call);
void activate(struct operation *operation);
/* Replaces wildcards with what they matched. */
void resolve(struct operation *operation, const void *status);
void count_as_received(const struct operation *operation);
void close_operation(struct operation *operation);
void name_operation(struct operation *operation, const void *handle_address);
/* Takes the operation with this handle out of the index, until it is filed again. */
struct operation *claim_operation(const void *handle_address);
void file_operation(struct operation *operation);

/* requests.c */
void note_fruitless_poll(struct call *call);
void settle_forgotten_receives(void);

/* collectives.c */
/* The amounts that a collective sends or receives: one count, or one for each peer. */
struct blocks {
    int64_t count, type_size;
    const void *counts, *types;
    bool is_large;
};

struct blocks sent_blocks(const struct call *call);
struct blocks received_blocks(const struct call *call);
int64_t block_bytes(const struct blocks *blocks, int peer);
void log_barrier(const struct communicator *communicator, uint32_t slot);
