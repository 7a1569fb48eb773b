/* From a thread's registers to its frames. */
#pragma once

#include "unwind/unwinder.h"

/* False when memory runs out or the work is cancelled. */
MUST_USE bool unwind_thread(Unwinder *unwinder, const Thread *thread, Stack *stack, Error *error);
