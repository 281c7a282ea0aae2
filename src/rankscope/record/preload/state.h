/* What a rank publishes about itself. ../state.py reads this layout.
 *
 * It lives in an anonymous file, which others open as /proc/PID/fd/N and which vanishes
 * with the process. The file is sparse, so only the entries in use take memory. Entries
 * refer to one another by index. Index 0 of each table is a blank that stands for
 * "none", and takes the writes when the table is full. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "calls.h"

enum { STATE_VERSION = 1, HISTORY_LENGTH = 8 };

enum phase { INITIALIZING, RUNNING, FINALIZING, FINALIZED, UNOBSERVED };
enum table { CALLERS, SITES, COMMUNICATORS, OPERATIONS, CHANNELS, HEAP, TABLE_COUNT };

/* A thread that has called MPI. */
struct caller {
    uint64_t polled_at; /* the value of `progress` at its last fruitless poll */
    int32_t thread_id;  /* 0 once it has ended */
    uint32_t site;      /* of its current call, or else its last */
    uint32_t is_inside;
    uint32_t awaits_unknown; /* something that no operation describes */
    /* The narrowest pattern that covers all its fruitless probes since `progress`. */
    uint32_t probed_communicator;
    int32_t probed_peer, probed_tag;
};

/* A place that calls MPI. All but the address and the line are texts in the heap. */
struct site {
    uint64_t address; /* within the call instruction, as the module was linked */
    uint32_t call, module, build_id;
    uint32_t file, function, line; /* of Python code only */
};

/* World ranks in the heap. */
struct group {
    uint32_t offset, size;
};

struct communicator {
    uint64_t identity;    /* the same on all its members */
    uint64_t collectives; /* how many this rank has started */
    uint32_t references;  /* its handle and its operations; 0 if the entry is free */
    uint32_t name, site;
    struct group local, remote;
    struct {
        uint32_t site;
        int32_t root;
    } history[HISTORY_LENGTH]; /* the last collectives, by their number */
    /* Readers need nothing from here on. */
    int32_t rank;
    uint32_t serial; /* its number in the recording */
    uint32_t first_channel;
    bool has_outsiders; /* members of another job */
    uint64_t derived;   /* how many communicators have been made from it */
    struct neighbors *neighbors;
};

enum kind { NO_KIND, SENDING, RECEIVING, PROBING, COLLECTING, NEIGHBORING };

/* A request, a matched message, or what a blocking call is doing. */
struct operation {
    uint64_t number; /* its turn on its channel, among receives, or on its communicator */
    uint64_t polled_at;
    int64_t bytes;
    uint32_t site, communicator;
    int32_t peer, tag;       /* the peer is a world rank; a collective's is its root */
    uint16_t waiter, poller; /* callers */
    uint8_t kind, mode;
    bool is_active;
    bool is_matched; /* a receive whose message a probe has taken */
    /* Readers need nothing from here on. */
    bool is_persistent, is_cancelled;
    uint32_t twin;           /* the receive of an MPI_Isendrecv */
    uint32_t next, previous; /* among the requests whose handles hash alike */
    word handle;
    const void *address; /* where the program first kept the handle */
};

/* The traffic with one peer under one tag. ANY_TAG gathers the tags that did not fit. */
struct channel {
    uint64_t sent, received;
    int64_t bytes; /* of the last message sent */
    uint32_t site; /* likewise */
    uint32_t communicator;
    int32_t peer, tag;
    /* Readers need nothing from here on. */
    uint32_t next_in_bucket, next_in_communicator;
};

enum {
    CALLER_LIMIT = 1 << 10,
    SITE_LIMIT = 1 << 18,
    COMMUNICATOR_LIMIT = 1 << 17,
    CHANNEL_LIMIT = 1 << 18,
    HEAP_LIMIT = 1 << 26,
};

struct state {
    uint32_t version, phase;
    int32_t rank, size;
    /* Odd during an update. A copy is consistent if it was even and did not change. */
    _Atomic uint64_t sequence;
    uint64_t progress; /* grows whenever a call returns, fruitless polls aside */
    uint64_t polls;    /* counts those */
    uint32_t is_threaded;
    uint32_t has_lost_count; /* some message is missing from the channels */
    struct {
        uint32_t offset, entry_size, used;
    } tables[TABLE_COUNT];

    struct caller callers[CALLER_LIMIT];
    struct site sites[SITE_LIMIT];
    struct communicator communicators[COMMUNICATOR_LIMIT];
    struct operation operations[SLOT_LIMIT];
    struct channel channels[CHANNEL_LIMIT];
    char heap[HEAP_LIMIT]; /* texts and groups, which never change or move */
};

extern struct state *state;

bool open_state(void);
void close_state_in_child(void);

/* Returns the index of a zeroed entry, or 0 if the table is full. */
uint32_t allocate(enum table table);
/* Takes back an entry, which must have been zeroed. */
void deallocate(enum table table, uint32_t index);
/* Returns where the heap holds these bytes, or 0 if it is full. */
uint32_t intern(const void *bytes, size_t size);
uint32_t intern_text(const char *text);

/* Updates do not nest: any number of beginnings share one end. */
static inline void begin_update(void)
{
    uint64_t sequence = atomic_load_explicit(&state->sequence, memory_order_relaxed);
    atomic_store_explicit(&state->sequence, sequence | 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
}

static inline void end_update(void)
{
    uint64_t sequence = atomic_load_explicit(&state->sequence, memory_order_relaxed);
    atomic_store_explicit(&state->sequence, sequence + sequence % 2, memory_order_release);
}
