/* Recognises the pages of a Go process that hold goroutines and their stacks, so that the first
 * pass over a compressed core can keep them. They lie all over the heap. */
#pragma once

#include "dump/dump.h"

typedef struct {
    const Dump *dump;
    size_t segment; /* the index of the one that is being decoded */
    uint64_t tries; /* pages that were searched for a first goroutine */
    bool has_goroutine;
} GoroutinePages;

/* Whether it is worth asking about each page. */
bool may_have_go_heap(const Dump *dump);
/* A PageFilter, with a GoroutinePages as its context. */
bool is_goroutine_page(void *context, uint64_t offset, const uint8_t *page);
