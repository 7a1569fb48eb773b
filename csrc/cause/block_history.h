/* The stacks that AddressSanitizer recorded when a block was allocated and freed. */
#pragma once

#include "model/analysis.h"

/* Reads them from the text of its report into analysis->allocating and analysis->freeing, and
 * their threads into crash.allocated and crash.freed. */
void read_block_history(Analysis *analysis, const char *report);
