/* What is known about a code address that a frame is at. */
#pragma once

#include "unwind/callees.h"
#include "unwind/cfi.h"
#include "unwind/signal_frame.h"
#include "unwind/unwinder.h"

typedef struct Site {
    uint64_t pc;
    bool exact, is_code;
    bool is_missing; /* it is in a module whose file is not at hand */
    const FrameRules *rules;
    const Trampoline *trampoline;
    Instruction call; /* the one before a return address */
    bool is_planted;  /* a function's start, put on the stack as a return address by makecontext */
    bool is_resumption; /* a return address that no call precedes, in the middle of a stack */
} Site;

const Site *site_at(Unwinder *unwinder, uint64_t pc, bool exact);
