/* What a sanitizer found before it ended the process. */
#pragma once

#include "model/analysis.h"

/* "AddressSanitizer: heap-use-after-free on address 0x..." and the like; NULL if no sanitizer
 * ended this thread. */
const char *sanitizer_finding(Analysis *analysis);
/* The same for a trap instruction at the pc, as from clang's -fsanitize-trap; else NULL. */
const char *trapping_check(Analysis *analysis);
