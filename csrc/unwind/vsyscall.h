/* On i386 every system call goes through the vDSO, whose unwind rules a minidump lacks. */
#pragma once

#include "process/process.h"

/* False unless `registers` are those of a thread that waits in __kernel_vsyscall. */
bool step_out_of_vsyscall(Process *process, const Registers *registers, Registers *caller);
