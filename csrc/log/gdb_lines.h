/* A session of gdb's, with the output of `bt`, `bt full` or `thread apply all bt`. */
#pragma once

#include "log/open_traces.h"

bool read_gdb_line(Scanner *scanner);
