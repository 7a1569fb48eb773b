/* Runs `gdbext report` on the slim core, for files, lines and inlined frames. */
#pragma once

#include "preload/handler/crash.h"

/* Leaves its path in `crash->reporter_path`. */
bool find_reporter(Crash *crash);
void run_reporter(Crash *crash, int core);
