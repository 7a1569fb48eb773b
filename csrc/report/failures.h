/* What a report says of symbols that could not be had, as opposed to those that do not exist. */
#pragma once

#include "model/analysis.h"

/* Its `place` is NULL unless something failed for a module that was needed. */
Failure failure_of(const Process *process, const Module *module);

/* Call it last: any step may be the one that meets a damaged file. */
void judge_failures(Analysis *analysis);
/* For results that cannot carry a warning. False if a later try might give a better one. */
MUST_USE bool rule_out_passing_failures(const Analysis *analysis, Error *error);
