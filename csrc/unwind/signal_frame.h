/* The kernel's signal frames, known by their trampolines' code: musl and AArch64 have no call-frame
 * information for them, and none says which signal it was. */
#pragma once

#include "unwind/stack.h"

/* NULL unless `pc` is the start of one. */
const Trampoline *trampoline_at(Process *process, uint64_t pc);
/* For code that cannot be read: judges by what lies at `sp`. */
const Trampoline *trampoline_by_stack(Dump *dump, uint64_t sp);
bool read_interruption(Process *process, const Trampoline *trampoline, uint64_t sp,
                       Interruption *found);
