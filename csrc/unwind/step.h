/* From a frame to its caller, by what is known for certain: call-frame information, the kernel's
 * signal frames, and a function's own machine code. */
#pragma once

#include "unwind/site.h"

typedef struct {
    Registers registers;
    Trust trust;
    bool exact, after_gap;
    bool is_unsure; /* frames in readable code may be lost in the gap too */
} Cursor;

/* Can the call before `caller`'s pc have led to `frame`? */
typedef enum {
    LINK_REFUTED,
    LINK_UNCHECKED, /* the caller's code cannot be read */
    LINK_POSSIBLE,  /* the call, or a jump after it, is indirect */
    LINK_PROVEN,
} Link;

Link check_link(Unwinder *unwinder, const Cursor *frame, uint64_t return_address);

typedef enum {
    STEP_DONE,
    STEP_INTERRUPTED, /* done, across a signal frame */
    STEP_OUTERMOST,
    STEP_MEMORY_MISSING,
    STEP_SMASHED,     /* the return address is no such thing; the caller's sp is set all the same */
    STEP_OTHER_STACK, /* the caller is on one, and nothing says where */
    STEP_UNKNOWN,
} Step;

Step step_exactly(Unwinder *unwinder, const Cursor *frame, Cursor *caller,
                  Interruption *interruption);

/* Of a search for a caller that step_exactly cannot give. */
typedef enum { FOUND, STACK_ENDS, NOT_FOUND } Outcome;

static inline uint64_t cursor_sp(const Unwinder *unwinder, const Cursor *cursor)
{
    return cursor->registers.value[unwinder->process->dump->arch->sp];
}

/* On x86, where the return address to this frame is. */
static inline uint64_t return_slot(const Unwinder *unwinder, const Cursor *cursor)
{
    return cursor_sp(unwinder, cursor) - unwinder->process->dump->arch->word;
}
