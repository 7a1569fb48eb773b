/* Who waits for whom. */
#pragma once

#include "model/analysis.h"

/* Sets `waits_for` for a thread that is blocked on a pthread mutex or on a GIL, and for a GIL's
 * holder that joins a thread. */
void find_lock_waits(Analysis *analysis);
/* Sets analysis->deadlock to a cycle of owners in which no wait has a timeout, if there is one. */
void find_deadlock(Analysis *analysis);
