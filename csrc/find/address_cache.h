/* Answers from one debug file, kept on disk across runs. It holds nothing of any process.
 *
 * The cache is consulted only once that debug file has been found, so it never hides a better one.
 * It belongs to one copy of that file, and ends when that or any other file that it drew on
 * changes. Each run appends its new records with one write; a record that fails its checksum is
 * ignored. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "elf/elf_file.h"

/* Zeroed, it remembers nothing. */
typedef struct {
    char *path;
    uint8_t *loaded;
    size_t size;
    Map records;
    Text pending;
    Text sources;   /* dependency records, written with the next answer */
    bool has_grown; /* enough that the folder is due for trimming */
} AddressCache;

void address_cache_open(AddressCache *cache, const char *folder, const ElfFile *debug_file);
bool address_cache_get(const AddressCache *cache, uint64_t key, Reader *record);
void address_cache_put(AddressCache *cache, uint64_t key, const Text *record);
/* Makes the answers added from now on depend on another file too, such as dwz's. */
void address_cache_depend(AddressCache *cache, const ElfFile *file);
/* Writes nothing once the attempt has failed. A cache that cannot be written only costs time, so
 * failures pass in silence. */
void address_cache_flush(AddressCache *cache);
void address_cache_close(AddressCache *cache); /* without a flush */
/* Removes the files of earlier versions, and the oldest that are beyond the folder's limits. It
 * lists them all, so is slow. */
void address_cache_trim(const char *folder);
