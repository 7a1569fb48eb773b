/* The chain of saved frame pointers through missing code. On AArch64 nearly all code keeps it; on
 * x86 the register may hold anything, so the chain counts only where something confirms it. */
#pragma once

#include "unwind/step.h"

typedef struct {
    size_t missing_frames;  /* records that return into missing code, from the first on */
    uint64_t readable_slot; /* where the next one has a return address into readable code, or 0 */
} RecordChain;

RecordChain follow_records(Unwinder *unwinder, const Cursor *frame);
/* The frame that the first record returns to. */
Cursor step_by_record(Unwinder *unwinder, const Cursor *frame);
/* For a processor that `keeps_frame_records`. */
bool cross_by_records(Unwinder *unwinder, const Cursor *frame, Cursor *caller);
