/* What a Python thread waits for: a GIL, a Lock, an RLock, or another thread's end. */
#pragma once

#include "model/analysis.h"
#include "process/thread_index.h"

/* Set the first two, and zero the rest. */
typedef struct {
    Analysis *analysis;
    const ThreadIndex *threads;
    Map known;   /* Waits, by their futex */
    Map joined;  /* Threads, by the lock that joining them takes */
    Map globals; /* names, by their value */
    bool has_joined, has_globals;
} PythonLocks;

void python_locks_free(PythonLocks *locks);
/* True if the thread is busy with a GIL, whose inner mutex is never held for long. */
bool find_gil_wait(const Analysis *analysis, ThreadReport *thread);
/* For a thread that waits on a semaphore: if that serves a Python lock, replaces its `waits_for`.
 */
bool identify_python_lock(PythonLocks *locks, ThreadReport *thread);
