/* What is known of the Go runtimes in a process. Each library that was written in Go has its own.
 */
#pragma once

#include "languages/go/layout.h"
#include "unwind/step.h"

/* How many goroutines ahead their memory is asked for. Waiting for it took a fifth of the time. */
enum { PREFETCHED = 4 };

typedef struct {
    uint64_t start; /* the module's, to search by */
    const Module *module;
    GoVersion version;
    const GoTable *table;   /* NULL if its format is unknown, or the file has no code */
    const GoLayout *layout; /* NULL without that, or for an unknown version */
    uint64_t wait_reasons;  /* the address of runtime.waitReasonStrings, or 0 */
} GoModule;

/* All that it takes to find the caller of a Go function. */
typedef struct {
    uint64_t pc, sp, link; /* `link` is 0 if unknown */
    bool exact;
} GoFrame;

/* The runtime's numbers. */
typedef enum {
    G_IDLE,
    G_RUNNABLE,
    G_RUNNING,
    G_SYSCALL,
    G_WAITING,
    G_DEAD = 6,
    G_COPYING_STACK = 8,
    G_PREEMPTED,
    G_LEAKED,
    G_DEAD_EXTRA,
} GoStatus;

typedef struct {
    Range stack;
    uint64_t address, id;
    const GoModule *module;
    uint64_t m;          /* the runtime.m that runs it, or that it is locked to; or 0 */
    GoFrame saved;       /* where it left its stack; stale while it runs there */
    uint64_t creator;    /* the return address of its `go` statement */
    uint64_t object;     /* the channel or lock that it waits on, or 0 */
    uint32_t task_stack; /* its index in the analysis's task_stacks, from 1; 0 if it has none */
    uint8_t status, wait_reason;
    bool has_thread;  /* `m` runs it */
    bool is_internal; /* it started in a function of the runtime */
} Goroutine;

/* A goroutine that has an m. */
typedef struct {
    Range stack;
    Goroutine *goroutine;
    /* Its last runtime.cgocallback that was unwound: the sp there, and on the thread's stack. */
    uint64_t callback_sp, callback_system_sp;
} Attached;

typedef struct Go {
    Process *process;
    Arena arena;
    VEC(GoModule) modules;
    RuntimeSteps steps;
    Map code; /* see code.h */
    VEC(Goroutine) goroutines;
    VEC(Attached) attached; /* sorted */
    /* Goroutines that may be running on their thread's stack, by that stack and by the thread. */
    VEC(Attached) switched;
    Map switched_by_tid;
    bool switched_are_listed;
    Map creators;   /* indices in the analysis's task_stacks, from 1 */
    bool has_list;  /* runtime.allgs was found */
    size_t damaged; /* entries of it that are no goroutine, or are not in the dump */
    bool is_cut;    /* a limit was reached */
} Go;

static inline bool stack_holds(Range stack, uint64_t sp)
{
    return sp >= stack.start && sp < stack.end;
}

static inline Attached *attached_at(const Go *go, uint64_t sp)
{
    Attached *found = VEC_FLOOR(&go->attached, sp);
    return found && stack_holds(found->stack, sp) ? found : NULL;
}

static inline const GoModule *go_module_at(const Go *go, uint64_t address)
{
    const GoModule *found = VEC_FLOOR(&go->modules, address);
    return found && address < found->module->end ? found : NULL;
}
