/* The singly linked lists of small freed blocks: the threads' caches and the arenas' fastbins. By
 * their headers, these blocks look as if they were in use. */
#pragma once

#include "heap/damage.h"

typedef struct {
    /* Fills in the size and first word of the block at extent->address, or returns false. */
    bool (*read)(void *context, Extent *extent);
    void (*visit)(void *context, uint64_t block); /* perhaps more than once for a block */
    void *context;
    uint64_t only_size; /* of the blocks; 0 for all lists */
    HeapBlocks *damage; /* gets the blocks whose links were overwritten; may be NULL */
} ListWalk;

/* False if there may be other freed blocks than those that were visited. */
bool walk_free_lists(GlibcHeap *heap, const ListWalk *walk);

/* From 2.32 on, a link is stored XORed with its own address. This converts either way. */
static inline uint64_t mangle_link(uint64_t block, uint64_t link)
{
    return link ^ (block >> 12);
}
