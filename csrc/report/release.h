/* The release that `gdbext symbols publish --release` tied the process's builds to. */
#pragma once

#include "model/analysis.h"

/* Sets report.release, if a store names one. Call it after the modules are described. */
void find_release(Analysis *analysis);
