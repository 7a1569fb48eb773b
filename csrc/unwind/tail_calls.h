/* A direct call names the function that it entered. If the frame below is another one, the first
 * left by a tail call; and if only one of its tail calls can lead there, that is a frame. */
#pragma once

#include "unwind/unwinder.h"

/* Adds the frames of functions that left by a tail call, where there is no doubt about them. */
MUST_USE bool restore_tail_callers(Unwinder *unwinder, Stack *stack, Error *error);
