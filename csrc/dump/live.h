/* A stopped process that a debugger controls. */
#pragma once

#include "dump/dump.h"

/* Completes a Dump whose arch, pid, threads, segments, mappings and auxv the debugger has filled
 * in. `read_memory` takes addresses, and must stay usable for as long as the dump. */
MUST_USE bool live_finish(Dump *dump, PageSource *read_memory, void *context, Error *error);
