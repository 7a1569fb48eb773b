/* To bind a function at its first call, glibc's loader saves the vector registers in a large area
 * that otherwise keeps what it held: dead frames. This steps over it. */
#pragma once

#include "unwind/gap.h"

bool step_out_of_binder(const Gap *gap, Cursor *caller);
