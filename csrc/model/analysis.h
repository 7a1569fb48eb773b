/* A report while it is made, with what it is made from. Its strings belong to the dump, the session
 * and the report's own arena. */
#pragma once

#include "model/report.h"
#include "trace/rings.h"

/* A pointer that led to a bad access. */
typedef struct {
    uint64_t value;
    const char *expression; /* NULL if it has no name */
} Suspect;

enum { SUSPECTS_MAX = 4 };

typedef struct {
    Signal signal; /* the first fault, where a handler raised another */
    Kind kind;
    bool has_address;
    const char *message;
    size_t frame;               /* the index of the physical frame that the signal came in */
    const Registers *registers; /* at that moment */
    MemoryAccess access;
    BadPointer *pointer; /* NULL if it is not known */
    /* The bad pointer, then the objects that it was loaded from as far as their addresses are
     * known. For `a->b->c` with a bad `a->b`, they are `a->b` and `a`. */
    Suspect suspects[SUSPECTS_MAX];
    size_t suspect_count;
} Cause;

typedef struct {
    Report report;
    Process process;
    VEC(Stack) stacks; /* one for each of the dump's threads */
    /* Likewise: frames of other languages. They join the report's once the cause is known. */
    VEC(Frames) guests;
    /* The distinct stacks of tasks that run machine code, and the frames that are made from each.
     */
    VEC(Stack) task_stacks;
    VEC(Frames) task_frames;
    VEC(size_t) deadlock;      /* indices of the report's threads that each wait for the next */
    VEC(size_t) deciding;      /* likewise, of those that the fingerprint is made from */
    Stack allocating, freeing; /* of the block that AddressSanitizer reported */
    Rings rings;
    Trace last_calls;      /* of the first thread */
    struct Python *python; /* see languages/ */
    struct Jit *jit;
    struct Jvm *jvm;
    bool has_python; /* also if its state cannot be read */
    struct Go *go;
    bool handler_aborts; /* the language's runtime ends any fatal signal with SIGABRT */
    Cause cause;
} Analysis;

static inline ThreadReport *crashed_thread(const Analysis *analysis)
{
    return analysis->report.threads.items;
}
