/* A hash table from 64-bit keys to non-NULL pointers that it does not own. Zeroed, it is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    uint64_t key;
    void *value; /* NULL in an unused slot */
} MapSlot;

typedef struct {
    MapSlot *slots;
    size_t count, capacity;
} Map;

#define MAP_EACH(slot, map)                                                                        \
    for (MapSlot *slot = map_next(map, NULL); (slot); (slot) = map_next(map, slot))

void *map_get(const Map *map, uint64_t key);
MUST_USE bool map_put(Map *map, uint64_t key, const void *value); /* false when memory runs out */
/* map_put for a caller that needs no cleanup on failure. A failure still fails the attempt. */
#define map_add(map, key, value) ((void)!map_put(map, key, value))
/* For a set: adds the key. False if it was there already, or memory runs out. */
bool map_add_new(Map *map, uint64_t key);
/* Adds a copy of the value in `arena`, and returns that. NULL when memory runs out. */
void *map_add_copy(Map *map, uint64_t key, const void *value, size_t size, Arena *arena);
void map_remove(Map *map, uint64_t key); /* not during MAP_EACH */
MapSlot *map_next(const Map *map, const MapSlot *after);
void map_free(Map *map);

/* For keys made of several parts: feed each result in as the next seed. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
uint64_t hash_string(uint64_t seed, const char *string); /* which may be NULL */
uint64_t hash_word(uint64_t seed, uint64_t word);
