/* One crash: what the signal told, and all the memory that reporting it takes. */
#pragma once

#include <signal.h>

#include "preload/handler/cause.h"
#include "preload/handler/line.h"
#include "preload/handler/redact.h"
#include "preload/handler/settings.h"
#include "preload/handler/threads.h"
#include "preload/handler/unwind.h"

enum {
    MAX_VARIABLES = 1 << 12,
    NULL_PAGE = 1 << 16,
    LONGEST_CYCLE = 128,
    CHILD_STACK_SIZE = 1 << 16,
};

/* The numbers in a dump's file name. */
typedef struct {
    int64_t pid, time_ms;
} DumpName;

typedef struct {
    const Settings *settings;
    const siginfo_t *info;
    uintptr_t previous_handler; /* unless 0, it may turn out to own the fault */
    int pid;
    int64_t time_ms;
    StoppedThread crashed; /* the other threads follow it */
    bool lacks_threads;
    Cause cause;
    bool declined;

    Printer printer;
    Maps maps;
    Unwinder unwinder;
    uintptr_t recent_pcs[LONGEST_CYCLE];
    uint32_t repeats[LONGEST_CYCLE + 1];
    ThreadScratch threads;
    SlimRanges kept;
    Redactor redactor;
    uint8_t buffer[1 << 15];
    Line dump_stem; /* "core.PROGRAM." */
    Line dump_folder, dump_path, partial_path, reporter_path;
    uint64_t mark; /* see repeats.h */
    DumpName same_dumps[MOST_REPEATS + 1];
    const char *variables[MAX_VARIABLES];
    _Alignas(16) char helper_stack[CHILD_STACK_SIZE], reporter_stack[CHILD_STACK_SIZE];
} Crash;

/* Whether the processor raised the signal, as against a call to kill, raise or abort. */
static inline bool is_fault(const siginfo_t *info)
{
    return info->si_code > 0 && info->si_signo != SIGABRT && info->si_signo != SIGTERM &&
           info->si_signo != SIGSYS;
}

static inline bool is_overflow(const Crash *crash)
{
    Registers registers;
    arch_registers(crash->crashed.context, &registers);
    return crash->info->si_signo == SIGSEGV && is_fault(crash->info) &&
           maps_is_past_stack(&crash->maps, registers.values[ARCH_SP],
                              (uintptr_t)crash->info->si_addr);
}
