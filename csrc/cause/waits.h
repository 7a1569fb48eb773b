/* Who waits for whom. */
#pragma once

#include "model/analysis.h"

/* Sets `mutex` and `mutex_owner` for threads that are blocked on a pthread mutex. For one that
 * waits for a GIL, it sets `waits_for_gil` and makes the holder the owner; for a GIL's holder
 * that joins a thread, that thread. */
void find_lock_waits(Analysis *analysis);
/* Sets report->deadlock to a cycle of owners in which no wait has a timeout, if there is one. */
void find_deadlock(Analysis *analysis);
