/* Functions of Go's runtime whose call-frame information is misleading. */
#pragma once

#include "unwind/unwinder.h"

typedef enum {
    GO_ORDINARY,
    GO_INJECTED,     /* a signal handler faked its call: it "returns" to the instruction itself */
    GO_LEAVES_STACK, /* its callers are on a goroutine's stack, and it is on the thread's */
    GO_OUTERMOST,    /* it starts a thread, or has left a goroutine for good */
} GoFunction;

GoFunction go_function_at(Unwinder *unwinder, uint64_t pc, bool exact);
