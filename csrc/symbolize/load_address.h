/* Where a position-independent file was loaded, for logs that have only absolute addresses. It was
 * a multiple of the page size, which leaves few enough places to try them all. */
#pragma once

#include "symbolize/fit.h"

typedef enum {
    FILE_NAMED,  /* by the user */
    FILE_LOGGED, /* it has the path or name that the log gives */
    FILE_LISTED, /* it lies in a folder that the user named */
    FILE_LINKED, /* it is this machine's copy of a library that such a file needs */
} Standing;

typedef struct {
    uint64_t order; /* the best first */
    Binary *binary;
    Range extent;
} Placement;
typedef VEC(Placement) Placements;

typedef struct {
    bool too_little; /* some place fits, but might by chance */
    bool failed;     /* out of memory */
} Doubts;

/* Adds the places where the file fits beyond chance. `anchors` are the frames that are still to be
 * explained; all have the same module, or none. */
void find_load_addresses(Probe *probe, const LogTrace *trace, const LogFrame *const *anchors,
                         size_t count, Standing standing, Placements *found, Doubts *doubts);
/* Sorts the placements, and drops each that conflicts with a better or equally good one. False if a
 * tie left one undecided. */
bool keep_certain(Placements *placements);
