#pragma once

#include <stddef.h>

/* Calls work(context, index) for each index below `count`, on all usable cores, and waits.
 * Indices start in order, so put the longest jobs first. */
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);
