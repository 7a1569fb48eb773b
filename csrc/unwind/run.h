/* The chain of callers from one return address on the stack, as far as it stays in readable code.
 * The frames may be live or stale. */
#pragma once

#include "unwind/step.h"

typedef enum {
    RUN_BROKEN,
    RUN_LACKS_REGISTER,
    RUN_FADES, /* into code without rules */
    RUN_HOLDS, /* to the end of the stack or of the dump, or further than dead frames reach */
    RUN_JOINS,
    RUN_INTO_SIGNAL_FRAME,
    RUN_INTO_MISSING_CODE,
} RunEnd;

typedef struct {
    VEC(Cursor) frames; /* innermost first */
    RunEnd end;
    Cursor beyond; /* for the last three kinds of end */
} Run;

/* Replaces what `run` held. `below` is the frame in missing code that `first` is to be a caller of.
 * The run joins an earlier one at any frame whose stack pointer is a key of `known`. */
void follow_run(Unwinder *unwinder, const Cursor *below, const Cursor *first, const Map *known,
                Run *run);

/* Whether its caller is found by the frame pointer. */
bool needs_frame_pointer(Unwinder *unwinder, const Cursor *frame);
/* Whether the handler whose signal frame is at `sp` must still be running. */
bool is_signal_frame_alive(Unwinder *unwinder, uint64_t sp);

static inline void run_free(Run *run)
{
    VEC_FREE(&run->frames);
}
