/* Why the process died. Nothing from the dump is ever executed. */
#pragma once

#include "model/analysis.h"

/* Whether the dump is a picture of a living process. */
bool is_snapshot(Process *process);
/* Sets report->cause, and marks the frames of a crash handler. */
void find_cause(Analysis *analysis);

/* The two halves of it: a signal from the processor, and one that the process raised itself. */
void explain_fault(Analysis *analysis);
void explain_abort(Analysis *analysis);

/* False if the instruction at the pc cannot have raised the signal, which then was sent. */
bool could_have_faulted(Process *process, const Registers *registers, const Signal *signal);

/* The kind that glibc's last words stand for. */
Kind kind_of_abort_message(const char *message);
/* "SIGSEGV" and so on; `buffer` serves for the others. */
const char *signal_name(int number, char buffer[16]);
