/* From physical frames to those of a report. */
#pragma once

#include "fingerprint/roles.h"
#include "model/analysis.h"

/* Resolves every address on these stacks in one go, so that builds are read side by side. */
MUST_USE bool resolve_stacks(Process *process, const Stack *stacks, size_t count, Error *error);

/* Makes each thread's frames from its stack: folds recursion, expands inlined calls, gives roles.
 */
MUST_USE bool expand_stacks(Analysis *analysis, const Noise *noise, Error *error);
/* The same for the stacks of crash.allocated and crash.freed, once the cause is known. */
MUST_USE bool expand_block_history(Analysis *analysis, const Noise *noise, Error *error);
/* Gives their roles to the frames of other languages, and to the native ones that run them. */
void give_guests_roles(Analysis *analysis, const Noise *noise);
