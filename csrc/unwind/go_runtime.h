/* Functions of Go's runtime whose call-frame information does not tell the whole truth. */
#pragma once

#include "process/process.h"

typedef enum {
    GO_ORDINARY,
    GO_INJECTED,     /* a signal handler faked its call: it "returns" to the instruction itself */
    GO_LEAVES_STACK, /* its callers are on a goroutine's stack, and it is on the thread's */
    GO_OUTERMOST,    /* it starts a thread, or has left a goroutine for good */
} GoFunction;

GoFunction go_function_at(Process *process, uint64_t pc, bool exact);
