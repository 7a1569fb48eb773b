/* Why the processor refused an instruction. */
#pragma once

#include "model/analysis.h"

/* If the instruction belongs to an optional set, sets crash.instruction_set and the message. */
void explain_instruction_set(Analysis *analysis);
