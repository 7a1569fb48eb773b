/* Code that a JIT compiler generated; see languages/languages.c. */
#pragma once

#include "model/analysis.h"

Language jit_name(Analysis *analysis, uint64_t address, const Location **location);
void jit_explain(Analysis *analysis);
void jit_judge(Analysis *analysis);
void jit_release(Analysis *analysis);
