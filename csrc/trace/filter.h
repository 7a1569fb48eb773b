/* Which calls to show. */
#pragma once

#include "trace/trace.h"

/* Patterns are shell globs. An empty list allows everything. */
typedef struct {
    Strings functions; /* only these, and what they call */
    Strings excluded;  /* neither these nor what they call */
    Strings modules;   /* only functions in these */
    uint32_t depth;    /* only this many levels, or 0 */
} Filter;

/* Where a call stands in the filtered tree. */
typedef struct {
    uint32_t parent; /* the nearest call above it that is shown, or NO_INDEX */
    uint32_t depth;  /* among those shown */
    bool shown, within_wanted, pruned;
} Standing;

/* One Standing for each call, or NULL when memory runs out. Warns of patterns that match nothing.
 */
Standing *filter_calls(Trace *trace, const Filter *filter);
