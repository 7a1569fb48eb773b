/* One line on standard error, if that is a terminal, which says how far long work has come. */
#pragma once

#include <stdint.h>

/* `total` is 0 if it is unknown. A NULL activity removes the line. */
void show_progress(const char *activity, uint64_t done, uint64_t total);
