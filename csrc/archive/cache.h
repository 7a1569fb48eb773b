/* The directories in which archives' ELF files are kept from one run to the next.
 *
 * An entry is written under a temporary name and renamed when it is whole. Whoever uses one holds a
 * shared lock on its directory, and only an entry that nobody has locked is removed. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    int fd; /* of the directory, which it keeps locked; -1 if there is no entry */
    char path[PATH_MAX];
} CacheEntry;

/* The file that makes an entry whole. It is written last, and removed first. */
#define CACHE_INDEX "index"

/* False if there is none. Counts as a use, so that the entry is kept longer. */
bool cache_find(const char *cache, uint64_t key, CacheEntry *entry);
/* An empty entry, which no other run finds yet. */
MUST_USE bool cache_begin(const char *cache, CacheEntry *entry, Error *error);
/* Gives it its final path, and removes the entries used longest ago while the cache is too large.
 * False if it keeps its temporary path, as when another run has been faster. */
bool cache_commit(CacheEntry *entry, uint64_t key, uint64_t size);
/* Removes the entry, unless another run uses it, and closes it. */
void cache_discard(CacheEntry *entry);
