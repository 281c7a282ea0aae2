/* The life of an operation, and how to find one from its handle.
 *
 * Handles are not unique: both families give one shared handle to every request that
 * was complete at birth. So a request is sought first by where its handle was stored,
 * and only then as the oldest with that handle. */
#include "core.h"
#include "map.h"

enum { HANDLE_BITS = 16, ADDRESS_BUCKETS = 1 << 14 };

static uint32_t oldest_by_handle[1 << HANDLE_BITS]; /* each starts a circular list */
static uint32_t latest_by_address[ADDRESS_BUCKETS];

void activate(struct operation *operation)
{
    static uint64_t receives;
    operation->is_active = true;
    if (operation->kind == SENDING) {
        struct channel *channel = find_channel(operation);
        operation->number = channel->sent++;
        channel->bytes = operation->bytes;
        channel->site = operation->site;
    } else if (operation->kind == RECEIVING || operation->kind == PROBING) {
        operation->number = receives++;
    } else {
        struct communicator *communicator = communicator_of(operation);
        operation->number = communicator->collectives++;
        communicator->history[operation->number % HISTORY_LENGTH].site = operation->site;
        communicator->history[operation->number % HISTORY_LENGTH].root = operation->peer;
    }
}

struct operation *open_operation(struct call *call, enum kind kind, int peer, int tag,
                                 int64_t bytes)
{
    uint32_t slot = allocate(OPERATIONS);
    if (!slot)
        give_up("it has too many open requests");
    struct operation *operation = &state->operations[slot];
    operation->kind = kind;
    operation->site = call->site;
    operation->communicator = call->communicator - state->communicators;
    operation->peer = peer;
    operation->tag = tag;
    operation->bytes = bytes;
    operation->is_persistent = call->signature->form == PERSISTENT;
    if (kind == SENDING)
        operation->mode = call->signature->variant;
    if (call->signature->form == BLOCKING)
        operation->waiter = call->thread->caller;
    call->communicator->references++;
    if (!operation->is_persistent)
        activate(operation);
    return operation;
}

void close_operation(struct operation *operation)
{
    do {
        struct operation *twin = twin_of(operation);
        release_communicator(communicator_of(operation));
        *operation = (struct operation){0};
        deallocate(OPERATIONS, slot_of(operation));
        operation = twin;
    } while (operation);
}

void settle_operation(struct call *call)
{
    if (call->error)
        state->has_lost_count = true;
    if (has(call, REQUEST) && !call->error)
        name_operation(call->operation, pointer_argument(call, REQUEST));
    else
        close_operation(call->operation);
}

void resolve(struct operation *operation, const void *status)
{
    if (operation->peer == NULL_PEER)
        return;
    if (operation->peer == ANY_PEER)
        operation->peer = world_rank(communicator_of(operation), status_source(status));
    if (operation->tag == ANY_TAG)
        operation->tag = status_tag(status);
}

void count_as_received(const struct operation *operation)
{
    if (is_wildcard(operation) && operation->peer != NULL_PEER)
        state->has_lost_count = true;
    else
        find_channel(operation)->received++;
}

static inline uint32_t *handle_bucket(word handle)
{
    return &oldest_by_handle[handle * GOLDEN_RATIO >> (64 - HANDLE_BITS)];
}

static inline uint32_t *address_bucket(const void *address)
{
    return &latest_by_address[(word)address / sizeof(uint32_t) % ADDRESS_BUCKETS];
}

void file_operation(struct operation *operation)
{
    uint32_t slot = slot_of(operation), *oldest = handle_bucket(operation->handle);
    if (!*oldest) {
        *oldest = operation->next = operation->previous = slot;
        return;
    }
    operation->next = *oldest;
    operation->previous = state->operations[*oldest].previous;
    state->operations[operation->previous].next = slot;
    state->operations[*oldest].previous = slot;
}

void name_operation(struct operation *operation, const void *handle_address)
{
    operation->handle = load_handle(handle_address);
    operation->address = handle_address;
    *address_bucket(handle_address) = slot_of(operation);
    file_operation(operation);
}

static inline struct operation *find_operation(const void *address, word handle)
{
    struct operation *operation = &state->operations[*address_bucket(address)];
    if (operation->next && operation->address == address && operation->handle == handle)
        return operation;
    uint32_t oldest = *handle_bucket(handle), slot = oldest;
    if (oldest)
        do {
            operation = &state->operations[slot];
            if (operation->handle == handle)
                return operation;
        } while ((slot = operation->next) != oldest);
    return NULL;
}

struct operation *claim_operation(const void *handle_address)
{
    if (!handle_address)
        return NULL;
    word handle = load_handle(handle_address);
    struct operation *operation = find_operation(handle_address, handle);
    if (!operation)
        return NULL;
    uint32_t slot = slot_of(operation), *oldest = handle_bucket(handle);
    if (operation->next == slot) {
        *oldest = 0;
    } else {
        state->operations[operation->previous].next = operation->next;
        state->operations[operation->next].previous = operation->previous;
        if (*oldest == slot)
            *oldest = operation->next;
    }
    operation->next = 0;
    return operation;
}
