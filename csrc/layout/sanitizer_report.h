/* The part of AddressSanitizer's report that a slim core may keep. */
#pragma once

#include <stddef.h>

/* The size of the buffer that holds a report. */
enum { SANITIZER_REPORT_MAX = 64 << 10 };

/* The length of `report` up to the end of the stack that allocated the block. It is 0 unless the
 * report describes one address, and that is in the heap: of a global it may quote the content. Safe
 * in a signal handler. */
size_t sanitizer_history_end(const char *report, size_t size);
