/* Who waits for whom. */
#pragma once

#include "model/analysis.h"

/* Sets each blocked thread's `waits_for`, and analysis->deadlock to a cycle of owners in which no
 * wait has a timeout, if there is one. */
void find_waits(Analysis *analysis);
/* Sets analysis->deciding. Call it once the cause is known. */
MUST_USE bool choose_deciding_threads(Analysis *analysis);
