/* Follows machine code forwards to a return, keeping count of the stack. That shows where the
 * return address is even when nobody knows where the function starts. */
#pragma once

#include "unwind/code_walk.h"

/* Nothing in the shape is known if no return was reached. `exact`: pc is not a return address. */
const FrameShape *shape_by_return(Unwinder *unwinder, uint64_t pc, bool exact);
