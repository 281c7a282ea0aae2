/* Communicators: their members, and an identity on which all members agree.
 *
 * Members agree without a message, since the library never communicates. They make
 * their collective calls on a parent in the same order, so "the third communicator made
 * from that one, with these members" means the same to each of them. */
#include <string.h>

#include "core.h"
#include "journal.h"
#include "map.h"

enum { WORLD = 1 }; /* the first to be added */

static struct map communicators_by_handle;
static word world_group;

static const int32_t *members_of(struct group group)
{
    return (const int32_t *)(state->heap + group.offset);
}

int world_rank(const struct communicator *communicator, int rank)
{
    struct group peers = communicator->remote.size ? communicator->remote : communicator->local;
    if ((uint32_t)rank < peers.size)
        return members_of(peers)[rank];
    if (rank == abi.any_source)
        return ANY_PEER;
    return rank == abi.proc_null ? NULL_PEER : OUTSIDER;
}

static bool group_has_outsiders(struct group group)
{
    for (uint32_t rank = 0; rank < group.size; rank++)
        if (members_of(group)[rank] == OUTSIDER)
            return true;
    return false;
}

static struct group read_group(word handle, int (*get_group)(word, word *))
{
    word group = 0;
    int size = 0;
    get_group(handle, &group);
    mpi.Group_size(group, &size);
    struct group result = {0};
    int *ranks = calloc(2 * (size_t)size, sizeof *ranks);
    if (ranks) {
        int *members = ranks + size;
        for (int rank = 0; rank < size; rank++)
            ranks[rank] = members[rank] = rank;
        if (handle != abi.comm_world) /* translation can take quadratic time */
            mpi.Group_translate_ranks(group, size, ranks, world_group, members);
        for (int rank = 0; rank < size; rank++)
            if (members[rank] < 0)
                members[rank] = OUTSIDER;
        result.offset = intern(members, size * sizeof *members);
        result.size = result.offset ? size : 0;
    } else {
        give_up("memory ran out");
    }
    free(ranks);
    mpi.Group_free(&group);
    return result;
}

static struct communicator describe_members(word handle)
{
    struct communicator communicator = {.local = read_group(handle, mpi.Comm_group)};
    int is_inter = false;
    mpi.Comm_test_inter(handle, &is_inter);
    if (is_inter)
        communicator.remote = read_group(handle, mpi.Comm_remote_group);
    mpi.Comm_rank(handle, &communicator.rank);
    communicator.has_outsiders =
        group_has_outsiders(communicator.local) || group_has_outsiders(communicator.remote);
    return communicator;
}

/* A sum, because the two sides of an intercommunicator see its groups the other way round. */
static uint64_t hash_members(const struct communicator *communicator)
{
    struct group local = communicator->local, remote = communicator->remote;
    return hash_bytes(members_of(local), local.size * sizeof(int32_t)) +
           hash_bytes(members_of(remote), remote.size * sizeof(int32_t));
}

/* With no parent to count on, count the earlier ones that had the same members. */
static uint64_t identify_orphan(const struct communicator *communicator)
{
    static struct map orphans;
    uint64_t members = hash_members(communicator);
    uint32_t earlier = map_get(&orphans, members);
    if (!map_put(&orphans, members, earlier + 1))
        give_up("memory ran out");
    return mix(members, earlier);
}

static struct communicator *add_communicator(word handle, struct communicator described)
{
    begin_update();
    /* The handle's last owner may have been freed out of sight, in a callback. */
    release_communicator(&state->communicators[map_get(&communicators_by_handle, handle)]);
    uint32_t index = allocate(COMMUNICATORS);
    if (!index || !map_put(&communicators_by_handle, handle, index)) {
        give_up("it has too many communicators");
        return state->communicators;
    }
    described.references = 1;
    described.serial = define_communicator(&described);
    state->communicators[index] = described;
    return &state->communicators[index];
}

static RARE struct communicator *add_orphan(word handle, uint32_t site, const char *name)
{
    struct communicator described = describe_members(handle);
    described.identity = identify_orphan(&described);
    described.site = site;
    described.name = intern_text(name);
    return add_communicator(handle, described);
}

void add_predefined_communicators(void)
{
    mpi.Comm_group(abi.comm_world, &world_group);
    add_orphan(abi.comm_world, 0, "MPI_COMM_WORLD");
    add_orphan(abi.comm_self, 0, "MPI_COMM_SELF");
}

void free_world_group(void)
{
    mpi.Group_free(&world_group);
}

/* One that was made out of sight, by a spawn or in a callback, is added when it is used. */
struct communicator *find_communicator(word handle)
{
    if (handle == abi.comm_world)
        return &state->communicators[WORLD];
    uint32_t index = map_get(&communicators_by_handle, handle);
    if (index || !handle || handle == abi.comm_null)
        return &state->communicators[index];
    return add_orphan(handle, 0, NULL);
}

void release_communicator(struct communicator *communicator)
{
    if (communicator == state->communicators || --communicator->references > 0)
        return;
    remove_channels(communicator);
    free(communicator->neighbors);
    *communicator = (struct communicator){0};
    deallocate(COMMUNICATORS, communicator - state->communicators);
}

static word new_handle(const struct call *call)
{
    return call->error ? abi.comm_null : load_handle(pointer_argument(call, NEW_COMM));
}

static void before_derivation(struct call *call)
{
    call->operation = open_operation(call, COLLECTING, NULL_PEER, 0, 0);
}

static void after_derivation(struct call *call)
{
    struct communicator *parent = call->communicator;
    uint64_t origin = mix(parent->identity, ++parent->derived);
    word handle = new_handle(call);
    if (handle != abi.comm_null) {
        /* The result of MPI_Comm_idup must not be touched yet, but it is like its parent. */
        struct communicator child = {.local = parent->local,
                                     .remote = parent->remote,
                                     .rank = parent->rank,
                                     .has_outsiders = parent->has_outsiders};
        if (call->signature->form == BLOCKING)
            child = describe_members(handle);
        child.identity = mix(origin, hash_members(&child));
        child.site = call->site;
        add_communicator(handle, child);
    }
    if (!call->error)
        log_barrier(parent, request_slot(call));
    settle_operation(call);
}

static void after_formation(struct call *call)
{
    word handle = new_handle(call);
    if (handle != abi.comm_null)
        log_barrier(add_orphan(handle, call->site, NULL), 0);
}

/* The handle is forgotten first, for MPI may give it to another thread before it returns. */
static void before_dissolution(struct call *call)
{
    const void *address = pointer_argument(call, OLD_COMM);
    word handle = address ? load_handle(address) : abi.comm_null;
    struct map_entry *entry = map_entry(&communicators_by_handle, handle);
    bool is_predefined = handle == abi.comm_world || handle == abi.comm_self;
    call->communicator = &state->communicators[is_predefined ? 0 : entry->value];
    if (!is_predefined)
        entry->value = 0;
}

static void after_dissolution(struct call *call)
{
    release_communicator(call->communicator);
}

static void after_naming(struct call *call)
{
    char name[ABI_MAX_NAME] = "";
    int length;
    if (!call->error && mpi.Comm_get_name(as_handle(argument(call, COMM)), name, &length) == 0)
        call->communicator->name = intern_text(name);
}

const struct family derivation_family = {before_derivation, after_derivation};
const struct family formation_family = {NULL, after_formation};
const struct family dissolution_family = {before_dissolution, after_dissolution};
const struct family naming_family = {NULL, after_naming};
