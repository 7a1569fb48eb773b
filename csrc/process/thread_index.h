/* Finds a dump's threads by what a lock records of its owner. */
#pragma once

#include "base/map.h"
#include "dump/dump.h"

typedef struct {
    const Dump *dump;
    Map by_tid; /* by the tids that the process itself sees */
    /* False where a debugger outside the process's PID namespace listed the threads, and their own
     * tids were not found. */
    bool has_own_tids;
    VEC(struct {
        uint64_t pointer;
        const Thread *thread;
    }) by_pointer;
} ThreadIndex;

MUST_USE bool thread_index_init(ThreadIndex *index, Dump *dump);
void thread_index_free(ThreadIndex *index);

/* All of these give NULL if there is no such thread. */
const Thread *thread_with_tid(const ThreadIndex *index, uint64_t tid);
/* By its pthread_t, which is the address of its descriptor. */
const Thread *thread_with_handle(const ThreadIndex *index, uint64_t handle);
/* The thread whose descriptor includes `address`. `reach` is how far from the thread pointer that
 * may be. */
const Thread *thread_with_field(const ThreadIndex *index, uint64_t address, uint64_t reach);
/* Whether the dump has every thread of the process, each with its thread pointer. */
bool knows_all_handles(const ThreadIndex *index);

enum { PTHREAD_SIZE_MAX = 4096 };
