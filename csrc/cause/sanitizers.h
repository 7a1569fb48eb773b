/* What a sanitizer found before it aborted the process. */
#pragma once

#include "report/report.h"

/* "AddressSanitizer: heap-use-after-free on address 0x..." and the like; NULL if no sanitizer
 * ended this thread. */
const char *sanitizer_finding(Process *process, const ThreadReport *thread, Arena *arena);
