/* What a futex belongs to, and who owns that: the locks of glibc, musl, libstdc++ and Rust. */
#pragma once

#include "cause/blocked_call.h"
#include "cause/wait_entry.h"
#include "process/thread_index.h"

/* Leaves `wait` empty if the call is no wait. */
void describe_futex_wait(Dump *dump, const ThreadIndex *threads, const Thread *waiter,
                         WaitEntry entry, const Blocked *blocked, Wait *wait);
