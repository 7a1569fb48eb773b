/* The memory that a slim core keeps. */
#pragma once

#include "model/analysis.h"
#include "slim/link_map.h"

typedef struct {
    ReadLog copied;       /* dump->copied, while the report is built */
    ReadLog zeroed;       /* present as zeros, unless it is copied too */
    ReadLog stacks;       /* the copied parts that are stacks */
    Range start_up;       /* the random bytes, command line and environment above the main stack */
    Text moved_variables; /* those of the environment that are elsewhere, each ended by a zero */
    MadeMemory made[MADE_PARTS];
    Text message; /* the crash's, which may quote the environment */
} SlimMemory;

/* Adds to what the report has read: what gdb reads for `bt`, what `crash-calls` reads, and what a
 * report would read with symbols that this machine lacks. False when memory runs out. */
bool slim_memory_choose(SlimMemory *memory, Analysis *analysis, bool with_environment);
void slim_memory_free(SlimMemory *memory);
