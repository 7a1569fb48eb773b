/* Why the process died. Nothing from the dump is ever executed. */
#pragma once

#include "model/analysis.h"

/* Whether the dump is of a process that was only stopped, and did not crash. */
bool is_snapshot(Process *process);
/* Sets analysis->cause, and marks the frames of a crash handler. */
void find_cause(Analysis *analysis);

/* "SIGSEGV" and so on; `buffer` serves for the others. */
const char *signal_name(int number, char buffer[16]);
