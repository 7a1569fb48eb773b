/* Records the lookups in a build's files, so that a slim core's stand-in can answer them too. */
#pragma once

#include "base/arena.h"
#include "dump/read_log.h"

typedef struct {
    ReadLog offsets; /* whose function or unwind rules were looked up */
    ReadLog code;    /* offsets that were read */
    Strings names;   /* of symbols that were looked for */
    Arena arena;
    bool failed; /* memory ran out */
} Usage;

/* All of these do nothing if `usage` is NULL. */
void usage_add_offset(Usage *usage, uint64_t offset);
void usage_add_code(Usage *usage, uint64_t offset, uint64_t size);
void usage_add_name(Usage *usage, const char *name);
void usage_destroy(Usage *usage);
