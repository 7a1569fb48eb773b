/* The traceback that Go's runtime prints as it ends a program. */
#pragma once

#include "log/open_traces.h"

bool read_go_line(Scanner *scanner);
/* Remembers the present line, which begins at `start` in the log, if it may start a panic. */
void note_go_panic(Scanner *scanner, uint64_t start);
