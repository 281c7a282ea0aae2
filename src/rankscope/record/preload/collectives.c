/* Collective operations.
 *
 * MPI ignores many of their arguments: a gather's receive side away from the root, or
 * the send side under MPI_IN_PLACE. Those may hold anything, so they are never read. */
#include "core.h"
#include "journal.h"

static struct blocks read_blocks(const struct call *call, enum role count, enum role counts,
                                 enum role type, enum role types)
{
    return (struct blocks){
        .count = count_argument(call, count),
        .counts = pointer_argument(call, counts),
        .type_size = has(call, types) ? 1 : type_size(as_handle(argument(call, type))),
        .types = pointer_argument(call, types),
        .is_large = call->signature->is_large,
    };
}

struct blocks sent_blocks(const struct call *call)
{
    return read_blocks(call, SEND_COUNT, SEND_COUNTS, SEND_TYPE, SEND_TYPES);
}

struct blocks received_blocks(const struct call *call)
{
    return read_blocks(call, RECEIVE_COUNT, RECEIVE_COUNTS, RECEIVE_TYPE, RECEIVE_TYPES);
}

/* In units of `type_size`: bytes, where each peer has a type of its own. */
static int64_t block_count(const struct blocks *blocks, int peer)
{
    if (!blocks->counts)
        return blocks->count;
    int64_t count = blocks->is_large ? ((const int64_t *)blocks->counts)[peer]
                                     : ((const int *)blocks->counts)[peer];
    if (count > 0 && blocks->types)
        return count * type_size(load_handle(handle_address(blocks->types, peer)));
    return count;
}

int64_t block_bytes(const struct blocks *blocks, int peer)
{
    return block_count(blocks, peer) * blocks->type_size;
}

static struct blocks own_block(const struct blocks *blocks, int rank)
{
    return (struct blocks){.count = block_count(blocks, rank), .type_size = blocks->type_size};
}

/* Where one side is ignored, it is filled in from the other. */
static void read_sides(const struct call *call, struct blocks *sent, struct blocks *received)
{
    int rank = call->communicator->rank;
    bool is_root = int_argument(call, ROOT) == rank;
    bool sends_in_place = argument(call, SEND_BUFFER) == abi.in_place;
    switch (call->signature->variant) {
    case PATTERN_GATHER:
    case PATTERN_GATHERV:
        if (!is_root) {
            *received = *sent = sent_blocks(call);
            return;
        }
        __attribute__((fallthrough));
    case PATTERN_ALLGATHER:
    case PATTERN_ALLGATHERV:
        *received = received_blocks(call);
        *sent = sends_in_place ? own_block(received, rank) : sent_blocks(call);
        return;
    case PATTERN_SCATTER:
    case PATTERN_SCATTERV:
        *sent = is_root ? sent_blocks(call) : received_blocks(call);
        bool receives_in_place = argument(call, RECEIVE_BUFFER) == abi.in_place;
        *received = receives_in_place ? own_block(sent, rank) : received_blocks(call);
        return;
    case PATTERN_ALLTOALL:
    case PATTERN_ALLTOALLV:
        *received = received_blocks(call);
        *sent = sends_in_place ? *received : sent_blocks(call);
        return;
    default:
        *received = received_blocks(call);
        *sent = (struct blocks){.count = received->count, .type_size = received->type_size};
    }
}

static void log_blocks(const struct blocks *blocks, uint32_t vector_length)
{
    log_number(blocks->type_size);
    log_number(vector_length);
    if (!vector_length)
        log_number(blocks->count);
    for (uint32_t peer = 0; peer < vector_length; peer++)
        log_number(block_count(blocks, peer));
}

static void log_pattern(const struct communicator *communicator, uint32_t slot,
                        enum pattern pattern)
{
    log_slot(STEP_COLLECTIVE, slot);
    log_number(public_context(communicator));
    log_number(pattern);
}

void log_barrier(const struct communicator *communicator, uint32_t slot)
{
    if (communicator->has_outsiders)
        log_omission(OMIT_OUTSIDER);
    else
        log_pattern(communicator, slot, PATTERN_BARRIER);
}

static OUT_OF_LINE void log_collective(struct call copy)
{
    const struct call *call = &copy;
    const struct communicator *communicator = call->communicator;
    enum pattern pattern = call->signature->variant;
    uint32_t slot = request_slot(call), size = communicator->local.size;
    if (call->signature->form == PERSISTENT)
        log_slot(STEP_PLAN, slot);
    if (pattern == PATTERN_BARRIER || communicator->has_outsiders) {
        log_barrier(communicator, slot);
    } else if (communicator->remote.size) {
        log_omission(OMIT_INTERCOMMUNICATOR);
    } else {
        struct blocks sent, received;
        read_sides(call, &sent, &received);
        log_pattern(communicator, slot, pattern);
        log_number(int_argument(call, ROOT));
        log_blocks(&sent, sent.counts ? size : 0);
        log_blocks(&received, received.counts || pattern == PATTERN_REDUCE_SCATTER ? size : 0);
    }
}

static ALWAYS_INLINED void before_collective(struct call *call)
{
    int root = NULL_PEER;
    if (has(call, ROOT) && !call->communicator->remote.size)
        root = world_rank(call->communicator, int_argument(call, ROOT));
    call->operation = open_operation(call, COLLECTING, root, 0, 0);
}

static ALWAYS_INLINED void after_collective(struct call *call)
{
    if (is_recording && !call->error)
        log_collective(*call);
    settle_operation(call);
}

const struct family collective_family = {before_collective, after_collective};
