#include "base/map.h"

#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"

static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 29)) * 0xd6e8feb86659fd93;
    return bits ^ (bits >> 32);
}

uint64_t hash_word(uint64_t seed, uint64_t word)
{
    return scramble(scramble(seed + 1) ^ word);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < 8 ? size - at : 8);
        seed = scramble(seed + 1) ^ word;
    }
    return hash_word(seed, size);
}

uint64_t hash_string(uint64_t seed, const char *string)
{
    return string ? hash_bytes(seed, string, strlen(string)) : seed;
}

static MapSlot *slot_for(const Map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, index = scramble(key) & mask;
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

void *map_get(const Map *map, uint64_t key)
{
    return map->count ? slot_for(map, key)->value : NULL;
}

bool map_put(Map *map, uint64_t key, const void *value)
{
    if (map->count * 2 >= map->capacity) {
        Map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
        grown.slots = allocated(calloc(grown.capacity, sizeof *grown.slots));
        if (!grown.slots)
            return false;
        MAP_EACH (slot, map)
            *slot_for(&grown, slot->key) = *slot;
        free(map->slots);
        *map = grown;
    }
    MapSlot *slot = slot_for(map, key);
    map->count += !slot->value;
    *slot = (MapSlot){key, (void *)value};
    return true;
}

bool map_add_new(Map *map, uint64_t key)
{
    return !map_get(map, key) && map_put(map, key, map);
}

void *map_add_copy(Map *map, uint64_t key, const void *value, size_t size, Arena *arena)
{
    void *copy = arena_copy(arena, value, size);
    return copy && map_put(map, key, copy) ? copy : NULL;
}

void map_remove(Map *map, uint64_t key)
{
    MapSlot *slot = map->count ? slot_for(map, key) : NULL;
    if (!slot || !slot->value)
        return;
    slot->value = NULL;
    map->count--;
    /* Reinsert the keys after it: a lookup would stop at the empty slot and miss them. */
    size_t mask = map->capacity - 1;
    for (size_t i = (size_t)(slot - map->slots + 1) & mask; map->slots[i].value;
         i = (i + 1) & mask) {
        MapSlot moved = map->slots[i];
        map->slots[i].value = NULL;
        *slot_for(map, moved.key) = moved;
    }
}

MapSlot *map_next(const Map *map, const MapSlot *after)
{
    for (size_t i = after ? (size_t)(after - map->slots) + 1 : 0; i < map->capacity; i++) {
        if (map->slots[i].value)
            return &map->slots[i];
    }
    return NULL;
}

void map_free(Map *map)
{
    free(map->slots);
    *map = (Map){0};
}
