/* Which of several identical functions, folded into one piece of code, each frame is in. */
#pragma once

#include "unwind/stack.h"

/* For each physical frame, its location if its caller's call site tells that, else NULL. The
 * caller frees the array, which is NULL when memory runs out. */
const Location **tell_twins_apart(Process *process, const Stack *stack);
