#pragma once

#include "model/analysis.h"

/* Names each library whose file was written to while it was loaded. */
void judge_overwritten(Analysis *analysis);
