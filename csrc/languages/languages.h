/* Languages whose frames the processor's stack does not show. Each has a folder here, and a line in
 * the table of languages.c, which says what these calls ask of it. */
#pragma once

#include "model/analysis.h"

MUST_USE bool languages_read(Analysis *analysis, bool with_variables, Error *error);
void languages_judge(Analysis *analysis);
void languages_release(Analysis *analysis);
