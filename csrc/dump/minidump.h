/* Linux minidumps, as Crashpad, Breakpad, sentry-native and lldb write them. */
#pragma once

#include "dump/dump.h"

bool is_minidump(Pages *pages);
/* Reads from dump->pages. */
bool minidump_read(Dump *dump, Error *error);

/* Where the kernel put the text of the arguments and the environment, at the top of the main
 * stack; the dump may hold any part of that. Empty if it has no auxiliary vector, and so no top.
 * Some writers add copies outside memory: those are dump->arguments and dump->environment. */
Range minidump_start_up_text(const Dump *dump);
