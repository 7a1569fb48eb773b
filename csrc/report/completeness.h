#pragma once

#include "model/analysis.h"

/* Sets report->complete, and warns of what is missing and how to get it. */
void judge_completeness(Analysis *analysis);
