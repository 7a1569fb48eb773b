/* Puts what the interpreter says into the report; see languages/languages.c. */
#pragma once

#include "model/analysis.h"

MUST_USE bool cpython_read(Analysis *analysis, bool with_variables, Error *error);
void cpython_explain(Analysis *analysis);
void cpython_judge(Analysis *analysis);
void cpython_release(Analysis *analysis);
