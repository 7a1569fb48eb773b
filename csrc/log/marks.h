#pragma once

#include <stdbool.h>

/* Passes over text that cannot belong to a stack trace, at the speed of memory. Returns a place
 * within the first line that might, or `end`. `for_crashes` adds the lines that only tell of a
 * crash, and that the filter has nothing to add to. */
const char *find_mark(const char *at, const char *end, bool for_crashes);
