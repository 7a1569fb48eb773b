/* A page without its runs of zeros. A goroutine's stack takes 2 KiB or more, and uses a tenth. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

enum { SPARSE_PAGE = 4096 };

typedef struct {
    uint64_t present;     /* a bit for each line of 64 bytes that is not zero */
    const uint8_t *lines; /* those; NULL if the page is not kept */
} SparsePage;

/* Copies those lines, and returns their size. */
size_t sparse_page_pack(const uint8_t *page, uint8_t *lines, uint64_t *present);
void sparse_page_read(const SparsePage *page, size_t offset, uint8_t *bytes, size_t size);
/* Has the processor fetch a few lines from `offset` on. */
void sparse_page_prefetch(const SparsePage *page, size_t offset);

/* By their numbers. Neighbours share an entry of the map, so that it stays in the cache. */
const SparsePage *sparse_page_get(const Map *pages, uint64_t number);
MUST_USE bool sparse_page_put(Map *pages, uint64_t number, SparsePage page, Arena *arena);
