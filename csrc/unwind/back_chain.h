/* On POWER each frame starts with a pointer to its caller's, in which the return address is saved.
 * The ABI requires that of all code, so the chain can be trusted where nothing else is known. */
#pragma once

#include "unwind/step.h"

Outcome step_by_back_chain(Unwinder *unwinder, const Cursor *frame, Cursor *caller);
