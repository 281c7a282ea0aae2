/* Counts the messages sent to and received from each peer, by communicator and tag.
 * What one rank has sent and the other has not received is still in flight. */
#include "core.h"

/* A program may use a new tag for every message. Past this many channels, further tags
 * share one channel for each peer. */
enum { TAGGED_CHANNEL_LIMIT = 1 << 15, CHANNEL_BUCKETS = 1 << 15 };

static uint32_t channel_buckets[CHANNEL_BUCKETS];
static uint32_t channel_count;

static inline uint32_t *channel_link(uint32_t communicator, int peer, int tag)
{
    uint32_t hash = 1021 * communicator + 257 * (uint32_t)peer + tag;
    uint32_t *link = &channel_buckets[hash % CHANNEL_BUCKETS];
    while (*link) {
        struct channel *channel = &state->channels[*link];
        if (channel->communicator == communicator && channel->peer == peer && channel->tag == tag)
            break;
        link = &channel->next_in_bucket;
    }
    return link;
}

static RARE uint32_t add_channel(const struct operation *operation, uint32_t *link)
{
    int tag = operation->tag;
    uint32_t *shared = channel_link(operation->communicator, operation->peer, ANY_TAG);
    if (*shared) /* it may hold earlier messages with this tag */
        return *shared;
    if (channel_count >= TAGGED_CHANNEL_LIMIT) {
        link = shared;
        tag = ANY_TAG;
    }
    if (!(*link = allocate(CHANNELS))) {
        state->has_lost_count = true;
        return 0;
    }
    struct communicator *communicator = communicator_of(operation);
    state->channels[*link] = (struct channel){
        .communicator = operation->communicator,
        .peer = operation->peer,
        .tag = tag,
        .next_in_communicator = communicator->first_channel,
    };
    channel_count++;
    return communicator->first_channel = *link;
}

/* Messages to nobody, or to another job, are counted in the blank entry. */
struct channel *find_channel(const struct operation *operation)
{
    if (operation->peer < 0)
        return state->channels;
    uint32_t *link = channel_link(operation->communicator, operation->peer, operation->tag);
    return &state->channels[*link ?: add_channel(operation, link)];
}

RARE void remove_channels(struct communicator *communicator)
{
    while (communicator->first_channel) {
        uint32_t index = communicator->first_channel;
        struct channel *channel = &state->channels[index];
        communicator->first_channel = channel->next_in_communicator;
        *channel_link(channel->communicator, channel->peer, channel->tag) = channel->next_in_bucket;
        *channel = (struct channel){0};
        deallocate(CHANNELS, index);
        channel_count--;
    }
}
