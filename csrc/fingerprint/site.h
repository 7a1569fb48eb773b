/* What tells apart the bugs that share an id. docs/fingerprints.md explains the rules. */
#pragma once

#include "model/report.h"

typedef struct {
    /* The content of a frame's source file, to be freed, or NULL if it is not at hand. */
    char *(*read)(void *context, const Frame *frame);
    void *context;
} SourceReader;

/* Sets `fingerprint.site` from the rest of the report. `sources` may be NULL. False when memory
 * runs out. */
MUST_USE bool site_compute(Report *report, const SourceReader *sources);
