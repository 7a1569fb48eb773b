/* Registers to frames. One Unwinder serves all of a dump's threads and remembers what it learns
 * about each address. */
#pragma once

#include "unwind/stack.h"

typedef struct {
    Process *process;
    Arena arena;
    Map sites, walks, returns, tail_chains, exits, landmarks, callbacks, import_names;
    const Thread *thread; /* the one that is being unwound */
    int64_t instruction_budget, scan_budget, frame_budget;
} Unwinder;

Unwinder unwinder_for(Process *process);
void unwinder_free(Unwinder *unwinder);

/* False when memory runs out or the work is cancelled. */
MUST_USE bool unwind_thread(Unwinder *unwinder, const Thread *thread, Stack *stack, Error *error);
/* Adds the frames of functions that left by a tail call, where there is no doubt about them. */
MUST_USE bool restore_tail_callers(Unwinder *unwinder, Stack *stack, Error *error);
/* Sets `within` for the frames in missing code. Its strings go into `arena`. */
void name_missing_callees(Unwinder *unwinder, Stack *stack, Arena *arena);
