/* Crosses the frames of a module whose file is not at hand, to the next frame in readable code.
 * docs/unwinding.md describes the method. */
#pragma once

#include "unwind/step.h"

/* `called_back`: the frame has called code outside the runtime's libraries. */
Outcome cross_missing_code(Unwinder *unwinder, const Cursor *frame, bool called_back,
                           Cursor *caller);
