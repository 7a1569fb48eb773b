/* From physical frames to those of a report. */
#pragma once

#include "fingerprint/roles.h"

/* Resolves every address on these stacks in one go, so that builds are read side by side. */
MUST_USE bool resolve_stacks(Process *process, const Stack *stacks, size_t count, Error *error);

/* Folds recursion, expands inlined calls and gives each frame its role. `known_roles` remembers
 * roles from one stack to the next. */
MUST_USE bool expand_stack(Process *process, const Stack *stack, const Noise *noise,
                           Map *known_roles, Frames *frames, Error *error);
