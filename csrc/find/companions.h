/* The files that a debug file refers to: dwz's shared file, and split units. */
#pragma once

#include "dwarf/split_units.h"
#include "find/session.h"

/* Sets binary->shared, or notes the lack of it. */
void find_shared_file(Binary *binary, Progress *progress);
/* Links the split units that these offsets lie in, or notes the lack of them. */
void find_split_units(Binary *binary, const uint64_t *offsets, size_t count, Progress *progress);
/* Whether find_split_units has failed to find the unit at this offset. */
bool lacks_split_unit(Binary *binary, uint64_t offset);

typedef struct {
    Binary *binary;
    Progress *progress;
    Dwarf_Die *skeleton, *split; /* these and the rest are set by the search */
    SplitName name;
    BuildId key;
    bool found;
} SplitSearch;

/* A SplitUnitFinder whose context is a SplitSearch. */
bool find_split_unit(void *context, Dwarf_Die *skeleton, Dwarf_Die *split);
