/* From a frame to its caller, by what is known for certain: call-frame information, the kernel's
 * signal frames, and a function's own machine code. */
#pragma once

#include "unwind/cfi.h"
#include "unwind/go_runtime.h"
#include "unwind/instruction.h"
#include "unwind/signal_frame.h"
#include "unwind/unwinder.h"

typedef struct {
    Registers registers;
    Trust trust;
    bool exact, after_gap;
} Cursor;

/* What is known about a code address that a frame is at. */
typedef struct {
    bool is_code;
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

static inline uint64_t cursor_sp(const Unwinder *unwinder, const Cursor *cursor)
{
    return cursor->registers.value[unwinder->process->dump->arch->sp];
}
