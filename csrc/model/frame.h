/* A frame as a report shows it: inlined calls are frames too, and a recursion is listed once. */
#pragma once

#include "unwind/stack.h"

typedef enum {
    ROLE_USER,
    ROLE_SHARED,      /* code that many callers use, so its caller belongs to the bug's identity */
    ROLE_MACHINERY,   /* libc, the C++ runtime, allocators, assert helpers */
    ROLE_HANDLER,     /* a crash handler, which ran only after the fault */
    ROLE_INTERPRETER, /* CPython, whose place Python frames take */
} Role;

typedef struct {
    uint64_t pc, offset;
    const char *module, *module_path; /* NULL if unknown */
    const BuildId *build_id;          /* NULL if unknown */
    SourceFrame source;
    const char **other_names; /* as a Location's twins, where it cannot be told which one ran */
    const char *within;       /* in missing code: the function that its caller called, or NULL */
    uint32_t repeat;          /* turns of the cycle that it is in; 1 if none */
    uint32_t cycle;           /* on a cycle's first frame, its length; else 0 */
    uint32_t physical;        /* index in the thread's Stack; in a cycle, that of the first turn */
    Trust trust;
    Role role;
    bool inlined, is_trampoline, after_gap;
} Frame;

typedef VEC(Frame) Frames;

/* What a frame is busy with, also where its module's file is missing. May be NULL. */
static inline const char *name_of_work(const Frame *frame)
{
    return frame->within ?: frame->source.function;
}
