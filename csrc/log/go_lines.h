/* The traceback that Go's runtime prints as it ends a program. */
#pragma once

#include "log/open_traces.h"

bool read_go_line(Scanner *scanner);
