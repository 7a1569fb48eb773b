/* Crosses the frames of a module whose file is not at hand, to the next frame in readable code.
 * docs/unwinding.md describes the method. */
#pragma once

#include "unwind/step.h"

/* `called_back`: the frame has called code outside the runtime's libraries. */
Outcome cross_missing_code(Unwinder *unwinder, const Cursor *frame, bool called_back,
                           Cursor *caller);
/* For a frame in missing code: whether it and all above it are the runtime's, starting a thread. */
bool is_at_thread_start(Unwinder *unwinder, const Cursor *frame);
