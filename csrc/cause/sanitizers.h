/* What a sanitizer found before it aborted the process. */
#pragma once

#include "model/analysis.h"

/* "AddressSanitizer: heap-use-after-free on address 0x..." and the like; NULL if no sanitizer
 * ended this thread. */
const char *sanitizer_finding(Analysis *analysis);
