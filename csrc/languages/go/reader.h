/* Puts what Go's runtime says into the report; see languages/languages.c. */
#pragma once

#include "model/analysis.h"
#include "unwind/unwinder.h"

MUST_USE bool go_detect(Analysis *analysis, Unwinder *unwinder, Error *error);
Language go_name(Analysis *analysis, uint64_t address, const Location **location);
MUST_USE bool go_read(Analysis *analysis, bool with_variables, Error *error);
void go_explain(Analysis *analysis);
void go_judge(Analysis *analysis);
void go_release(Analysis *analysis);
