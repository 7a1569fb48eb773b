/* glibc's arenas and the regions that they manage. They are found by their shape, so neither libc's
 * debug information nor its file is needed. Nothing in this folder reads with dump_read. */
#pragma once

#include "heap/chunks.h"
#include "process/process.h"

/* How struct malloc_state starts in some versions. */
typedef struct {
    uint8_t word, alignment;
    uint8_t top; /* its offset; the fastbins end there, and the bins follow two words later */
    uint8_t fastbin_count;
} ArenaLayout;

typedef struct {
    Process *process;
    const Module *libc;
    const ArenaLayout *layout;
    Addresses arenas; /* sorted */
    Range main_arena;
    Regions regions;    /* sorted */
    uint64_t size;      /* all that the arenas took from the system */
    uint64_t unlocated; /* the part of it that no region accounts for */
    bool is_own_crash;  /* the first thread is known to have failed by itself */

    /* For free_lists.c. */
    bool caches_sought, has_all_caches;
    enum { LINKS_UNKNOWN, LINKS_PLAIN, LINKS_MANGLED } links;
    VEC(struct ThreadCache) caches;
} GlibcHeap;

/* False if the dump has no heap of glibc's. Call glibc_heap_free either way. */
bool glibc_heap_find(GlibcHeap *heap, Process *process);
void glibc_heap_free(GlibcHeap *heap);

const Region *region_at(const GlibcHeap *heap, uint64_t address);
/* Whether a thread may have been stopped halfway through changing the region's headers. */
bool region_is_busy(const GlibcHeap *heap, const Region *region);

/* What the newest glibc aligns blocks to. */
static inline uint8_t block_alignment(const Arch *arch)
{
    return arch->malloc_alignment ?: 16;
}

/* What the heaps of other arenas than the main one are aligned to. */
static inline uint64_t arena_heap_alignment(size_t word)
{
    return word == 8 ? 64 << 20 : 1 << 20;
}

/* Whether the window starts with the first page of such a heap. `top` is left 0. */
bool arena_heap_at(const Window *window, const Arch *arch, Region *region);
