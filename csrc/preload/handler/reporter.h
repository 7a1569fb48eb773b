/* Runs `gdbext report` on the slim core, for files, lines and inlined frames. */
#pragma once

#include "preload/handler/crash.h"

/* Leaves its path in `crash->reporter_path`. */
bool find_reporter(Crash *crash);
void run_reporter(Crash *crash, int core);
/* Has gdbext choose what to keep from the process's memory, and write `core`. `outline` is a core
 * with no memory in it. Returns NULL, or advice if that has failed. */
const char *run_slimmer(Crash *crash, int outline, int core);
