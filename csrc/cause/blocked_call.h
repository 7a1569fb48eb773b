/* The system call that a thread is blocked in, from its registers. */
#pragma once

#include "model/report.h"

typedef struct {
    BlockingCall call;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    bool lacks_first; /* the call's result has replaced its first argument */
} Blocked;

/* `call` is BLOCKS_NOT unless the thread is in one of those calls. */
Blocked blocked_call_of(Process *process, const Thread *thread);
/* Fills in `wait` if the call is one that waits for descriptors. */
void describe_descriptor_wait(Dump *dump, const Thread *thread, const Blocked *blocked,
                              Arena *arena, Wait *wait);
