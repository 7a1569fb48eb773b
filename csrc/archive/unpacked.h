/* An archive, a package or an image as a place for symbols. Its ELF files lie in the cache, and are
 * named as if it were a directory: image.tar/usr/lib/libc.so.6. */
#pragma once

#include "archive/cache.h"
#include "archive/file_tree.h"

typedef struct {
    const char *name; /* starts with the archive's */
    const Blob *blob;
    bool is_link;
} UnpackedFile;

typedef struct Unpacked {
    const char *name;
    uint64_t key; /* changes with the archive */
    VEC(UnpackedFile) files;
    Map by_name;
    VEC(Node *) roots;
    FileTree tree;
    CacheEntry entry;
} Unpacked;

bool is_oci_layout(const char *folder);

/* Opens `path` unless `fd` is given. `*unpacked` is NULL if it is neither an archive nor an OCI
 * layout. A message starts with the path. `cache` may be NULL. */
MUST_USE bool unpacked_open(const char *path, int fd, const char *cache, Progress *progress,
                            Unpacked **unpacked, Error *error);
void unpacked_close(Unpacked *unpacked);

/* The file that a name stands for, or NULL. Where several images have different files at a path, it
 * is NULL too; those are found by their build IDs. */
const Blob *unpacked_find(const Unpacked *unpacked, const char *name);

static inline void close_unpacked_at(Unpacked **unpacked)
{
    unpacked_close(*unpacked);
}
