/* What the call tracer adds to a report, if the program had it. */
#pragma once

#include "model/analysis.h"

/* Continues each stack that is overwritten, or that ends early, with the tracer's shadow stack. */
MUST_USE bool mend_stacks(Analysis *analysis, Error *error);
/* Sets report->last_calls. */
MUST_USE bool find_last_calls(Analysis *analysis, Error *error);
