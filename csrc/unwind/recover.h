/* Finds a caller without unwind rules: by the frame pointer, or by scanning. A stack is full of
 * stale return addresses. One is accepted only if a call precedes it, that call can reach the frame
 * below, and the chain of callers continues from it. */
#pragma once

#include "unwind/step.h"

/* For a frame that has no rules, or whose pc is not code. */
bool recover_caller(Unwinder *unwinder, const Cursor *frame, Cursor *caller);
/* For a frame whose return address is destroyed: the first surviving frame from `start` up. With
 * `must_reach`, only one that is seen to call down to the frame. */
bool recover_across_gap(Unwinder *unwinder, const Cursor *frame, uint64_t start, bool must_reach,
                        Cursor *caller);
/* Whether the chain of callers from `frame` is seen to hold. */
bool chain_holds(Unwinder *unwinder, const Cursor *frame);
/* Whether makecontext put this frame there. Any other function's address on a stack is only a
 * pointer, and must not pass for the end of a chain. */
bool begins_coroutine(Unwinder *unwinder, const Cursor *frame);
bool is_main(Unwinder *unwinder, const Cursor *frame);
/* Whether `address` can be that of a word in a frame at or above `sp`. */
bool is_above_on_stack(const Dump *dump, uint64_t address, uint64_t sp);
