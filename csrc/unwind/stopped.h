/* What a thread was doing when a signal came, told by registers where its code is not at hand. */
#pragma once

#include "process/process.h"

/* Whether it was in a system call, or just back from one. Then no instruction of its own faulted.
 */
bool in_system_call(Process *process, const Registers *registers);
/* Whether the code at `pc` ends the thread at once, as clone does when the thread's function
 * returns. */
bool exits_thread(Process *process, uint64_t pc);
/* The size of a breakpoint instruction that ends at `pc`, or 0. The same bytes within another
 * instruction or in padding do not count. */
unsigned breakpoint_before(Process *process, uint64_t pc);
/* The thread's registers, with the pc on the breakpoint that raised its signal and not after it. */
Registers registers_at_stop(Process *process, const Thread *thread);
