/* A frame in missing code has no name, but the call that entered that code has one. */
#pragma once

#include "unwind/unwinder.h"

/* Sets `within` for the frames in missing code. Its strings go into `arena`. */
void name_missing_callees(Unwinder *unwinder, Stack *stack, Arena *arena);
