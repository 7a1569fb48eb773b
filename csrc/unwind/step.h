/* From a frame to its caller, by what is known for certain: call-frame information, the kernel's
 * signal frames, and a function's own machine code. */
#pragma once

#include "unwind/callees.h"
#include "unwind/cfi.h"
#include "unwind/go_runtime.h"
#include "unwind/signal_frame.h"
#include "unwind/unwinder.h"

typedef struct {
    Registers registers;
    Trust trust;
    bool exact, after_gap;
    bool is_unsure; /* frames in readable code may be lost in the gap too */
} Cursor;

/* What is known about a code address that a frame is at. */
typedef struct {
    bool is_code;
    bool is_missing; /* it is in a module whose file is not at hand */
    const FrameRules *rules;
    const Trampoline *trampoline;
    Instruction call; /* the one before a return address */
    bool is_planted;  /* a function's start, put on the stack as a return address by makecontext */
    GoFunction go;
} Site;

const Site *site_at(Unwinder *unwinder, uint64_t pc, bool exact);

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
