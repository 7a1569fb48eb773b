/* Follows a function's machine code from its entry to one instruction, tracking sp. That shows
 * whether a call can have led there, and where the return address then is. */
#pragma once

#include "unwind/instruction.h"
#include "unwind/unwinder.h"

/* Distances are down from the stack pointer at the entry. */
typedef struct {
    bool sp_known, fp_known, fp_saved, link_saved;
    bool second_fp_saved, by_second_fp; /* `fp` is about that one */
    int64_t sp, fp, saved_fp, saved_second_fp, saved_link;
} FrameShape;

typedef enum { REACHED, MAY_REACH, CANNOT_REACH } Reach;

typedef struct {
    Reach reach;
    FrameShape shape; /* if REACHED; even then nothing may be known */
} Walk;

/* `exact`: the goal is an instruction, not the end of a call. Tail calls are followed; other calls
 * only if `into_calls`. */
const Walk *walk_code(Unwinder *unwinder, uint64_t entry, uint64_t goal, bool exact,
                      bool into_calls);

/* Moves the start of `rest` past the next jump that leaves `function`: a tail call, or one to its
 * cold part. It reads from end to end, since following the flow would miss the cases of a switch.
 * Code that cannot be read counts as a jump to anywhere. */
bool next_jump_out(Unwinder *unwinder, Range function, Range *rest, Instruction *jump);
