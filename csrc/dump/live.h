/* A stopped process that a debugger or the crash handler controls. */
#pragma once

#include "dump/dump.h"

/* Completes a Dump whose arch, pid, threads, segments, mappings and auxv the debugger has filled
 * in. `read_memory` takes addresses, and must stay usable for as long as the dump. */
MUST_USE bool live_finish(Dump *dump, PageSource *read_memory, void *context, Error *error);
/* The same from a core without memory, which `dump` has open, and the process's /proc/PID/mem. */
MUST_USE bool live_read_outline(Dump *dump, int memory, Error *error);
