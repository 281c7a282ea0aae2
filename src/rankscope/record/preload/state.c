/* The published file, and the allocation of its entries. */
#include "state.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"
#include "journal.h"
#include "map.h"
#include "stream.h"

struct state *state;
static int state_descriptor = -1;

#define LAYOUT(field)                                                                              \
    {offsetof(struct state, field), sizeof *state->field,                                          \
     sizeof state->field / sizeof *state->field}

static const struct {
    uint32_t offset, entry_size, limit;
} layouts[TABLE_COUNT] = {
    [CALLERS] = LAYOUT(callers),
    [SITES] = LAYOUT(sites),
    [COMMUNICATORS] = LAYOUT(communicators),
    [OPERATIONS] = LAYOUT(operations),
    [CHANNELS] = LAYOUT(channels),
    [HEAP] = LAYOUT(heap),
};

/* A free entry starts with the index of the next. */
static uint32_t first_free[TABLE_COUNT];

/* Where no file can be made, the state stays private, and recording still works. */
static void *map_state(void)
{
    int flags = MAP_SHARED;
    if (sizeof *state <= file_size_limit())
        state_descriptor = memfd_create("rankscope-state", MFD_CLOEXEC);
    if (state_descriptor < 0 || ftruncate(state_descriptor, sizeof *state) != 0)
        flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, flags, state_descriptor, 0);
}

bool open_state(void)
{
    void *memory = map_state();
    if (memory == MAP_FAILED)
        return false;
    madvise(memory, sizeof *state, MADV_DONTDUMP);
    state = memory;
    for (enum table table = 0; table < TABLE_COUNT; table++) {
        state->tables[table].offset = layouts[table].offset;
        state->tables[table].entry_size = layouts[table].entry_size;
        state->tables[table].used = 1;
    }
    state->rank = -1;
    state->progress = 1; /* so that a blank `polled_at` is never current */
    atomic_thread_fence(memory_order_release);
    state->version = STATE_VERSION;
    return true;
}

void close_state_in_child(void)
{
    close(state_descriptor);
    state_descriptor = -1;
}

static inline void *entry_of(enum table table, uint32_t index)
{
    return (char *)state + layouts[table].offset + (size_t)index * layouts[table].entry_size;
}

uint32_t allocate(enum table table)
{
    uint32_t index = first_free[table];
    if (index) {
        void *entry = entry_of(table, index);
        memcpy(&first_free[table], entry, sizeof index);
        memset(entry, 0, sizeof index);
        return index;
    }
    if (state->tables[table].used == layouts[table].limit)
        return 0;
    return state->tables[table].used++;
}

void deallocate(enum table table, uint32_t index)
{
    memcpy(entry_of(table, index), &first_free[table], sizeof index);
    first_free[table] = index;
}

uint32_t intern(const void *bytes, size_t size)
{
    static struct map offsets;
    uint64_t key = hash_bytes(bytes, size);
    uint32_t offset = map_get(&offsets, key);
    if (offset && memcmp(state->heap + offset, bytes, size) == 0)
        return offset;

    offset = (state->tables[HEAP].used + 3) & ~3u; /* aligned for ranks */
    if (offset + size > HEAP_LIMIT || !map_put(&offsets, key, offset)) {
        give_up("it has too many different groups");
        return 0;
    }
    begin_update();
    memcpy(state->heap + offset, bytes, size);
    state->tables[HEAP].used = offset + size;
    return offset;
}

uint32_t intern_text(const char *text)
{
    if (!text || !*text)
        return 0;
    uint32_t used = state->tables[HEAP].used;
    uint32_t offset = intern(text, strlen(text) + 1);
    if (offset >= used)
        define_text(offset, text);
    return offset;
}
