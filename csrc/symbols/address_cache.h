/* Answers from one debug file, kept on disk across runs. It holds nothing of any process.
 *
 * The cache is consulted only once that debug file has been found, so it never hides a better one.
 * Each run appends its new records with one write; a record that fails its checksum is ignored. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "symbols/elf_file.h"

/* Zeroed, it remembers nothing. */
typedef struct {
    char *path;
    uint8_t *loaded;
    Map records;
    Text pending;
    bool has_grown; /* enough that the folder is due for trimming */
} AddressCache;

void address_cache_open(AddressCache *cache, const char *folder, const ElfFile *debug_file);
bool address_cache_get(const AddressCache *cache, uint64_t key, Reader *record);
void address_cache_put(AddressCache *cache, uint64_t key, const Text *record);
/* A cache that cannot be written only costs time, so failures pass in silence. */
void address_cache_flush(AddressCache *cache);
void address_cache_close(AddressCache *cache);
/* Removes the oldest files that are beyond the folder's limits. It lists them all, so is slow. */
void address_cache_trim(const char *folder);
