/* Follows machine code forwards to a return, tracking sp. That shows where the return address is
 * even if the function's start is unknown. */
#pragma once

#include "unwind/code_walk.h"

/* Nothing in the shape is known if no return was reached. `exact`: pc is not a return address. */
const FrameShape *shape_by_return(Unwinder *unwinder, uint64_t pc, bool exact);
