/* Languages whose runtime knows more than the processor's stack shows. Each has a folder here, and
 * a line in the table of languages.c, which says what these calls ask of it. */
#pragma once

#include "model/analysis.h"
#include "unwind/unwinder.h"

MUST_USE bool languages_detect(Analysis *analysis, Unwinder *unwinder, Error *error);
const Location **languages_name_frames(Analysis *analysis, const Stack *stack);
Language languages_name(Analysis *analysis, uint64_t address, const Location **location);
MUST_USE bool languages_read(Analysis *analysis, bool with_variables, Error *error);
void languages_explain(Analysis *analysis);
void languages_judge(Analysis *analysis);
void languages_release(Analysis *analysis);
