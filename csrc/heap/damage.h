/* Where a heap is damaged. */
#pragma once

#include "heap/arenas.h"
#include "model/report.h"

/* A block as the heap tells of it. What is not known is 0. */
typedef struct {
    uint64_t address, size;
    uint64_t first_word; /* which may point to a vtable */
} Extent;

typedef struct {
    BlockState state;
    Extent extent;
    Damage damage;
    Extent previous; /* of an overwritten header */
    bool is_unsure;  /* the header may be the previous block's, or a thread may be writing it */
} HeapBlock;
typedef VEC(HeapBlock) HeapBlocks;

/* The last three chunks of a walk, the latest first. */
typedef struct {
    Chunk chunk, previous, earlier;
} Trail;

static inline void trail_advance(Trail *trail)
{
    trail->earlier = trail->previous;
    trail->previous = trail->chunk;
}

static inline Extent extent_of(const Chunk *chunk, size_t word)
{
    return chunk->address
               ? (Extent){chunk->address + 2 * word, chunk_size(chunk) - word, chunk->header.first}
               : (Extent){0};
}

/* Tells which header was overwritten, for a walk that ended at an impossible one. `*resume` is the
 * next chunk that looks sound, or 0. */
HeapBlock judge_header_damage(const GlibcHeap *heap, const Region *region, const Trail *trail,
                              uint64_t *resume);
/* Whether a chunk in a bin has something else than pointers to its neighbours in that list. */
bool has_bad_bin_links(const Dump *dump, const Chunk *chunk);
HeapBlock bin_link_damage(const GlibcHeap *heap, const Region *region, const Chunk *chunk);
