/* The lines of gdbext's own crash handler; docs/handler.md specifies them. */
#pragma once

#include "log/open_traces.h"

bool read_handler_line(Scanner *scanner);
