/* One Unwinder serves all of a dump's threads and remembers what it learns
 * about each address. */
#pragma once

#include "unwind/stack.h"

typedef struct {
    Process *process;
    Dump *dump; /* the process's */
    const Arch *arch;
    Arena arena;
    Map sites, walks, returns, tail_chains, exits, landmarks, callbacks, import_names;
    const struct Site *recent_site;     /* each frame asks for its site several times */
    const struct RuntimeSteps *runtime; /* see step.h; mostly NULL */
    const Thread *thread;               /* the one that is being unwound */
    int64_t instruction_budget, scan_budget, frame_budget;
} Unwinder;

Unwinder unwinder_for(Process *process);
void unwinder_free(Unwinder *unwinder);
