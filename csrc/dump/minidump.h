/* Linux minidumps, as Crashpad, Breakpad, sentry-native and lldb write them. */
#pragma once

#include "dump/dump.h"

bool is_minidump(Pages *pages);
/* Reads from dump->pages. */
MUST_USE bool minidump_read(Dump *dump, Error *error);
