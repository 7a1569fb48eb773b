/* Following a long list in random order waits for two cache misses at each block. Shortcuts lead
 * far ahead in such a list, so that many parts of it can be followed at the same time.
 *
 * They join a sample of the blocks, and each stands for a real path of pointers. */
#pragma once

#include "base/map.h"
#include "heap/outline.h"

enum { BLOCKS_AT_ONCE = 32 };

/* One block in 128, whatever their pattern in memory. */
static inline bool is_sampled(uint64_t block)
{
    return block * 0x9e3779b97f4a7c15 >> 57 == 0;
}

/* Adds them, by block, for all lists with a link at the same offset as the list at `block` has.
 * Does nothing if there is no such list. */
void find_shortcuts(const Outline *outline, uint64_t block, Progress *progress, Map *shortcuts);
