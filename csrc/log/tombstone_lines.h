/* Android's reports of native crashes, as files and in logcat. */
#pragma once

#include "log/open_traces.h"

bool read_tombstone_line(Scanner *scanner);
