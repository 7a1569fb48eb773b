/* Signals from the processor: what the address and the instruction say. */
#pragma once

#include "model/analysis.h"

void explain_fault(Analysis *analysis);
/* False if the instruction at the pc cannot have raised the signal, which then was sent. */
bool could_have_faulted(Process *process, const Registers *registers, const Signal *signal);
