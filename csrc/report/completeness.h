#pragma once

#include "model/analysis.h"

/* Says what is wrong with the dump's compressed data, if anything is. */
void warn_of_fault(Report *report, const Dump *dump);
/* True if that explains whatever else the dump lacks, so that other advice would mislead. */
bool fault_explains_losses(const Dump *dump);

/* Sets report->complete, and warns of what is missing and how to get it. */
void judge_completeness(Analysis *analysis);
