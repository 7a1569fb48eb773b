/* Each thread's cache of small freed blocks (the tcache), from glibc 2.26 on. */
#pragma once

#include "heap/arenas.h"

enum { CACHE_SMALL_LISTS = 64, CACHE_LISTS_MAX = 76 };

typedef struct ThreadCache {
    uint64_t address;
    uint64_t heads[CACHE_LISTS_MAX];
    uint16_t counts[CACHE_LISTS_MAX];
    bool counts_down; /* from 2.42 on, they are the room that is left */
} ThreadCache;

/* Fills in heap->caches and heap->has_all_caches, once. */
void find_thread_caches(GlibcHeap *heap);
