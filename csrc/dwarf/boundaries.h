/* The offsets at which the answers of a DwarfIndex may change. Call within attempt_guard. */
#pragma once

#include "dwarf/index.h"

typedef struct {
    Addresses of_functions; /* and of units */
    Addresses of_lines;     /* and of inlined calls */
} Boundaries;

/* Appends them, unsorted and with repeats. False if part of the DWARF is in split units. */
MUST_USE bool list_boundaries(DwarfIndex *index, Boundaries *boundaries);
