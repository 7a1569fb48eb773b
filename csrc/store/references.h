/* The other files that a file's DWARF names: split units and sources. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

typedef struct {
    const char *name;     /* of the main source file; NULL if unknown, as are the others */
    const char *folder;   /* where the compiler ran */
    const char *dwo_name; /* relative to `folder` */
    uint64_t dwo_id;      /* 0 unless the unit is split */
    size_t first_source, source_count;
} UnitReferences;

typedef struct {
    Arena arena;
    VEC(UnitReferences) units;
    Strings sources; /* as the line tables spell them */
} References;

/* `dwz_path` is the file's dwz file, or NULL. Line tables are read only `with_sources`. */
MUST_USE bool references_read(const char *path, const char *dwz_path, bool with_sources,
                              References *references, Error *error);
void references_free(References *references);
