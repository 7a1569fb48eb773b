/* Stops the process's other threads and takes their registers, with a signal instead of ptrace. */
#pragma once

#include "layout/thread_note.h"
#include "preload/handler/arch.h"
#include "preload/handler/line.h"
#include "preload/handler/system.h"

/* It lives on its thread's signal stack. */
typedef struct {
    SlimThread thread; /* first: its `next` is a StoppedThread too */
    const ucontext_t *context;
    uintptr_t thread_pointer;
    CoreRegisters registers;
    ThreadNote facts;
    SlimNote note;
} StoppedThread;

/* Zeroed before use, but for the storage. */
typedef struct {
    int *asked; /* a hash set of thread ids */
    size_t asked_count, asked_capacity;
    Listing listing;
    Line path;
} ThreadScratch;

void thread_record(StoppedThread *record, const ucontext_t *context);
/* Adds to each record of the list what the descriptor is that its thread waits on. */
void threads_describe_descriptors(int pid, StoppedThread *first, ThreadScratch *scratch);

/* The crashed thread calls this first, and one of the last two afterwards. */
void threads_prepare(void);
/* Returns the threads that stopped in time, and counts the others; -1 if none can be listed. A
 * process that shares the memory may call it. */
const SlimThread *threads_stop(int pid, int crashed_tid, ThreadScratch *scratch, int *missing);
void threads_resume(void);
/* The process is about to die. Its threads must not run on, since one might call exit; and its
 * core should show them where they were. */
void threads_hold(void);
