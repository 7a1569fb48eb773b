/* The builtins of V8, the engine of Node. They have no unwind rules, and their code misleads, since
 * a callee pops its arguments. But each keeps a frame pointer while it calls. */
#pragma once

#include "process/process.h"

static inline bool is_v8_builtin(const char *function)
{
    return function && starts_with(function, "Builtins_");
}

/* False unless the frame, which is at a return address, is a builtin's and has a likely caller. */
bool step_out_of_v8_builtin(Process *process, const Registers *frame, Registers *caller);
