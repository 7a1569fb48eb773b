/* Reports a crash. */
#pragma once

#include "preload/handler/crash.h"

/* Prints the crash, saves its dump and shows its report, in a bounded time. One thread at a time
 * may call it. Other threads may be left stopped: see threads.h.
 *
 * Returns false, having done nothing, if the fault looks like one that `previous_handler` expects.
 */
bool crash_report(const Settings *settings, const siginfo_t *info, const ucontext_t *context,
                  uintptr_t previous_handler);
