/* What a thread was doing when a signal came, told by registers where its code is not at hand. */
#pragma once

#include "process/process.h"

/* Whether it was in a system call, or just back from one. Then no instruction of its own faulted.
 */
bool in_system_call(Process *process, const Registers *registers);
/* Whether x86's int3 ends at `pc`. A byte 0xcc within an instruction or in padding is none. */
bool follows_breakpoint(Process *process, uint64_t pc);
/* The thread's registers, with the pc on the int3 that raised its signal and not after it. */
Registers registers_at_stop(Process *process, const Thread *thread);
