/* A growing hash table from 64-bit keys to indexes, in which 0 means "absent". */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct map {
    struct map_entry {
        uint64_t key; /* never 0 */
        uint32_t value;
    } *entries;
    size_t capacity, used;
};

static inline uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * GOLDEN_RATIO + 1;
    return hash ^ hash >> 32;
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = mix(0, size);
    for (size_t i = 0; i < size; i++)
        hash = mix(hash, ((const uint8_t *)bytes)[i]);
    return hash;
}

static inline struct map_entry *map_entry(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, index = mix(0, key) & mask;
    while (map->entries[index].key && map->entries[index].key != key)
        index = (index + 1) & mask;
    return &map->entries[index];
}

static inline uint32_t map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? map_entry(map, key)->value : 0;
}

/* Leaves out the keys whose value has gone back to 0, so the table may also shrink. */
static inline bool map_rebuild(struct map *map)
{
    struct map rebuilt = {.capacity = 64};
    for (size_t i = 0; i < map->capacity; i++)
        rebuilt.used += map->entries[i].value != 0;
    while (rebuilt.capacity < 4 * rebuilt.used)
        rebuilt.capacity *= 2;
    if (!(rebuilt.entries = calloc(rebuilt.capacity, sizeof *rebuilt.entries)))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].value)
            *map_entry(&rebuilt, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = rebuilt;
    return true;
}

/* Returns false if memory has run out. */
static inline bool map_put(struct map *map, uint64_t key, uint32_t value)
{
    if (2 * map->used >= map->capacity && !map_rebuild(map))
        return false;
    struct map_entry *entry = map_entry(map, key);
    map->used += !entry->key;
    *entry = (struct map_entry){key, value};
    return true;
}
