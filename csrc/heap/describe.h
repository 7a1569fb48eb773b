/* A block as a report has it. */
#pragma once

#include "heap/classes.h"
#include "heap/damage.h"

/* `pointer` is the address that led to it, or 0. */
BlockReport describe_block(Classes *classes, const HeapBlock *block, uint64_t pointer);
