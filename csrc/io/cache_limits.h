/* Keeps a directory of cached items within its limits, by removing the oldest. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

typedef enum { ITEM_FOREIGN, ITEM_OUTDATED, ITEM_CURRENT } ItemState;

typedef struct {
    uint64_t bytes_max;
    size_t count_max;
    /* `*size` starts as the item's `st_size`. */
    ItemState (*judge)(int folder, const char *name, const struct stat *status, uint64_t *size);
    void (*remove)(const char *path);
} CacheLimits;

void trim_cache(const char *folder, const CacheLimits *limits);
