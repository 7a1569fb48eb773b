#pragma once

/* Passes over text that cannot belong to a stack trace, at the speed of memory. Returns a place
 * within the first line that might, or `end`. */
const char *find_mark(const char *at, const char *end);
