/* From a thread's registers to its frames. */
#pragma once

#include "unwind/step.h"

/* False when memory runs out or the work is cancelled. */
MUST_USE bool unwind_thread(Unwinder *unwinder, const Thread *thread, Stack *stack, Error *error);
/* The same from any frame, such as the saved one of a coroutine. */
MUST_USE bool unwind_from(Unwinder *unwinder, const Thread *thread, Cursor frame, Stack *stack,
                          Error *error);
