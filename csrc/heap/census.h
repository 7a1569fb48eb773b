/* What fills the heap, how much of that nothing refers to, and where it is damaged. */
#pragma once

#include "heap/classes.h"
#include "heap/scan.h"

typedef struct {
    uint64_t blocks, bytes;
} Amount;

/* The blocks in use that have one class and size. */
typedef struct {
    const char *class; /* NULL if they have none */
    uint64_t size, blocks, unreferenced;
    uint64_t example; /* a block's address; an unreferenced one's if there is any */
} BlockGroup;
typedef VEC(BlockGroup) BlockGroups;

typedef struct {
    Amount in_use, unreferenced, freed;
    Amount mapped;     /* the part of `in_use` that has mappings of its own */
    uint64_t unused;   /* bytes that glibc holds in reserve */
    uint64_t unwalked; /* bytes in which no block could be told */
    bool knows_references;
    bool may_miss_freed, may_miss_classes;
    BlockGroups groups; /* most bytes first */
    HeapBlocks damage;  /* by address */
    uint64_t more_damage;
} Census;

/* Call census_free whatever this returns. */
MUST_USE bool take_census(Census *census, GlibcHeap *heap, Scan *scan, Classes *classes,
                          Error *error);
void census_free(Census *census);
