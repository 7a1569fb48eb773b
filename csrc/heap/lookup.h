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

/* Whether a value looks like the link that glibc writes into a freed block. It reads no memory. */
bool may_be_mangled_link(const Dump *dump, uint64_t value);
/* The one freed block that has this link. The state is 0 if none or several do. */
HeapBlock freed_block_with_link(GlibcHeap *heap, uint64_t link);
/* For an address in freed memory: whether a block started there until it was merged with the one
 * before. */
bool has_stale_header(const GlibcHeap *heap, uint64_t address);
