/* One block, by an address in it. */
#pragma once

#include "heap/damage.h"

typedef enum {
    LOOK_BRIEFLY, /* deep in a large region, gives up on a block that shows no sign of trouble */
    LOOK_FULLY,
} Effort;

/* Whether an address could be in the heap at all. It reads no memory. */
bool may_be_in_heap(const Dump *dump, uint64_t address);

/* The state is 0 where the heap does not tell. A damaged block need not hold the address: it may be
 * the damage that keeps the walk from getting there. */
HeapBlock heap_block_at(GlibcHeap *heap, uint64_t address, Effort effort);

/* Adds the first overwritten header in a region, and the overwritten links before it. */
void find_region_damage(GlibcHeap *heap, const Region *region, HeapBlocks *damage);
/* Adds the overwritten links in the threads' caches and the fastbins. */
void find_list_damage(GlibcHeap *heap, HeapBlocks *damage);
