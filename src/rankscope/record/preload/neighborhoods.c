/* Neighbourhood collectives, recorded as the messages that the standard defines them by. */
#include <stdlib.h>

#include "core.h"
#include "journal.h"

/* Ranks of the communicator, in the order of a call's blocks. */
struct neighbors {
    bool is_cartesian;
    int source_count, destination_count;
    int *sources, *destinations, *weights; /* within `storage` */
    int storage[];
};

static struct neighbors *new_neighbors(int source_count, int destination_count)
{
    size_t edges = (size_t)source_count + destination_count;
    struct neighbors *neighbors = calloc(1, sizeof *neighbors + (2 * edges + 1) * sizeof(int));
    if (neighbors) {
        neighbors->source_count = source_count;
        neighbors->destination_count = destination_count;
        neighbors->sources = neighbors->storage;
        neighbors->destinations = neighbors->sources + source_count;
        neighbors->weights = neighbors->destinations + destination_count;
    }
    return neighbors;
}

static struct neighbors *cartesian_neighbors(word handle)
{
    int dimensions = 0;
    mpi.Cartdim_get(handle, &dimensions);
    struct neighbors *neighbors = new_neighbors(2 * dimensions, 2 * dimensions);
    if (neighbors) {
        neighbors->is_cartesian = true;
        neighbors->destinations = neighbors->sources;
        for (int axis = 0; axis < dimensions; axis++)
            mpi.Cart_shift(handle, axis, 1, &neighbors->sources[2 * axis],
                           &neighbors->sources[2 * axis + 1]);
    }
    return neighbors;
}

static struct neighbors *graph_neighbors(word handle, int rank)
{
    int count = 0;
    mpi.Graph_neighbors_count(handle, rank, &count);
    struct neighbors *neighbors = new_neighbors(count, count);
    if (neighbors) {
        neighbors->destinations = neighbors->sources;
        mpi.Graph_neighbors(handle, rank, count, neighbors->sources);
    }
    return neighbors;
}

static struct neighbors *distributed_graph_neighbors(word handle)
{
    int in = 0, out = 0, is_weighted;
    mpi.Dist_graph_neighbors_count(handle, &in, &out, &is_weighted);
    struct neighbors *neighbors = new_neighbors(in, out);
    if (neighbors)
        mpi.Dist_graph_neighbors(handle, in, neighbors->sources, neighbors->weights, out,
                                 neighbors->destinations, neighbors->weights + in);
    return neighbors;
}

static struct neighbors *read_neighbors(word handle, int rank)
{
    int topology = 0;
    mpi.Topo_test(handle, &topology);
    if (topology == abi.cartesian)
        return cartesian_neighbors(handle);
    if (topology == abi.graph)
        return graph_neighbors(handle, rank);
    return distributed_graph_neighbors(handle);
}

static void log_edge(const struct call *call, enum step step, int neighbor, int tag,
                     const struct blocks *blocks, int index)
{
    int peer = world_rank(call->communicator, neighbor);
    if (peer != NULL_PEER)
        log_message(step, &(struct message){
                              .slot = slot_of(call->operation),
                              .context = private_context(call->communicator),
                              .peer = peer,
                              .tag = tag,
                              .bytes = block_bytes(blocks, index),
                          });
}

/* On a periodic axis of length 1 or 2 both neighbours are one rank, so the tag tells the
 * directions apart: what is sent downwards arrives from above. */
static void log_exchange(const struct call *call, const struct neighbors *neighbors)
{
    struct blocks sent = sent_blocks(call), received = received_blocks(call);
    uint32_t slot = slot_of(call->operation);
    bool is_cartesian = neighbors->is_cartesian;
    if (call->signature->form == PERSISTENT)
        log_slot(STEP_PLAN, slot);
    for (int i = 0; i < neighbors->source_count; i++)
        log_edge(call, STEP_RECEIVE, neighbors->sources[i], is_cartesian ? i ^ 1 : 0, &received, i);
    for (int i = 0; i < neighbors->destination_count; i++)
        log_edge(call, STEP_SEND, neighbors->destinations[i], is_cartesian ? i : 0, &sent, i);
    if (call->signature->form == BLOCKING)
        log_slot(STEP_WAIT, slot);
}

static void before_neighborhood(struct call *call)
{
    call->operation = open_operation(call, NEIGHBORING, NULL_PEER, 0, 0);
}

static void after_neighborhood(struct call *call)
{
    struct communicator *communicator = call->communicator;
    if (is_recording && !call->error) {
        if (!communicator->neighbors)
            communicator->neighbors =
                read_neighbors(as_handle(argument(call, COMM)), communicator->rank);
        if (communicator->neighbors)
            log_exchange(call, communicator->neighbors);
        else
            give_up("memory ran out");
    }
    settle_operation(call);
}

const struct family neighborhood_family = {before_neighborhood, after_neighborhood};
