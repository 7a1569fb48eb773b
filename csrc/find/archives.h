/* The archives, packages and images in which a session looks for symbols. */
#pragma once

#include "base/progress.h"
#include "base/vec.h"

typedef struct Unpacked Unpacked;

/* Zeroed, it has none. */
typedef struct {
    VEC(Unpacked *) all;
    bool has_own; /* the last is the archive that the present dump came in */
} Archives;

/* Does nothing if `path` is no archive. */
MUST_USE bool archives_add(Archives *archives, const char *path, const char *cache,
                           Progress *progress, Error *error);
/* Takes over the present dump's archive, which may be NULL. Returns whether that changes anything;
 * if so, forget the names that were found in the earlier one. */
bool archives_set_own(Archives *archives, Unpacked *own);
void archives_free(Archives *archives);

bool archives_has(const Archives *archives, const char *path);
/* The file to open for a path: the cached copy if the path leads into an archive, NULL if that has
 * no such ELF file, and otherwise the path itself. */
const char *archives_locate(const Archives *archives, const char *path);
