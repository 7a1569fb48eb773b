/* Who waits for whom. */
#pragma once

#include "report/report.h"

/* Sets `mutex` and `mutex_owner` for threads that are blocked on a pthread mutex. For one that
 * waits for a GIL, it sets `waits_for_gil` and makes the holder the owner; for a GIL's holder
 * that joins a thread, that thread. */
void find_lock_waits(Report *report);
/* Sets report->deadlock to a cycle of owners in which no wait has a timeout, if there is one. */
void find_deadlock(Report *report);
