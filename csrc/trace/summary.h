/* What the shown calls add up to: by function, by caller and by cycle of recursion. */
#pragma once

#include "trace/tree.h"

typedef struct {
    bool shown;
    uint64_t calls, total, self; /* time within nested calls counts once in `total` */
    uint32_t max_level;          /* the most calls of it that were open at once */
    /* Functions that were entered again through each other share a cycle, named by one of them. */
    uint32_t cycle;
    uint32_t cycle_depth; /* in the one that names it: the most frames of the cycle at once */
} FunctionTotals;

typedef struct {
    uint32_t caller; /* NO_INDEX if the call came from code that is not instrumented */
    uint32_t callee, site;
    uint64_t calls;
} CallEdge;

typedef struct {
    Standing *standings;       /* by call */
    FunctionTotals *functions; /* by function */
    Tree tree, folded_tree;
    VEC(CallEdge) edges;
    uint64_t calls_outside_tree;
} Summary;

MUST_USE bool summarize(Trace *trace, const Filter *filter, Summary *summary, Error *error);
void summary_free(Summary *summary);
