/* Puts a report together. Call analysis_free whatever these return. */
#pragma once

#include "fingerprint/roles.h"
#include "model/analysis.h"

typedef struct {
    Noise noise;
    bool with_environment;
    bool with_variables; /* of Python frames; those of native ones come from gdb */
    bool all_modules;    /* also get the files that only a debugger needs */
    bool only_modules;   /* and nothing else: no frame is named, and only `modules` is filled in */
} ReportOptions;

/* The frames, the cause and the fingerprint. */
MUST_USE bool analyse(Analysis *analysis, Dump *dump, Session *session,
                      const ReportOptions *options, Progress *progress, Error *error);
/* The same, and then the rest of analysis->report. */
MUST_USE bool report_make(Analysis *analysis, Dump *dump, Session *session,
                          const ReportOptions *options, Progress *progress, Error *error);
void analysis_free(Analysis *analysis);
