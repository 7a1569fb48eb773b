/* The heap's verdict: the block that a bad pointer led to, or the damage that malloc ran into. */
#pragma once

#include "base/text.h"
#include "model/analysis.h"

/* Sets crash.block, once the rest of the cause is known. */
void find_block(Analysis *analysis);
