/* Writes the slim core, to a file in the dump folder or to one in memory. */
#pragma once

#include "preload/handler/crash.h"

/* Each returns the core, open for reading at its start, or -1. */
int save_dump(Crash *crash);
int dump_in_memory(Crash *crash);
