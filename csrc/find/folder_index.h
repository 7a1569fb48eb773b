/* The ELF files in archives and in folders of no particular layout, listed once, when first needed.
 */
#pragma once

#include "base/arena.h"
#include "base/progress.h"
#include "base/vec.h"
#include "find/archives.h"
#include "io/elf_headers.h"

typedef struct {
    uint64_t key;
    const char *path;
} IndexEntry;

typedef struct {
    bool built;
    const char *forbidden;           /* the first file or folder that may not be read, or NULL */
    Strings packages;                /* those in the folders */
    const char *unopened;            /* the first of the other archives there, or NULL */
    const char *broken, *why_broken; /* the first package that could not be read, or NULL */
    Arena arena;
    VEC(IndexEntry) entries;
} FolderIndex;

uint64_t index_key_of_id(const BuildId *id); /* files without one share the key of the empty ID */
/* For a file without a build ID, which may be a damaged one that has lost it. */
uint64_t index_key_of_wreck(const char *name);
uint64_t index_key_of_name(const char *name);

/* With more packages than this in the folders, as in a mirror, none is unpacked. */
enum { FOLDER_PACKAGES_MAX = 64 };

/* Adds the packages in the folders to `archives`. `cache` may be NULL. */
void folder_index_build(FolderIndex *index, const Strings *folders, Archives *archives,
                        const char *cache, Progress *progress);
/* The files that may have this key: `*count` entries from the result on. */
const IndexEntry *folder_index_find(const FolderIndex *index, uint64_t key, size_t *count);
void folder_index_free(FolderIndex *index);
