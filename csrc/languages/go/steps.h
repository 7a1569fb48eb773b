/* From a Go function to its caller: by the frame sizes of .gopclntab, and across the runtime's
 * switches between a goroutine's stack and its thread's. */
#pragma once

#include "languages/go/code.h"

/* For a function that stays on its stack. False if the dump lacks the return address. */
bool go_step_on_stack(Dump *dump, const GoCode *code, GoFrame *frame);
Cursor cursor_of(const Unwinder *unwinder, GoFrame frame, Trust trust);
/* For RuntimeSteps, with a Go as its context. */
Step go_step(void *context, Unwinder *unwinder, const Cursor *frame, Cursor *caller);
