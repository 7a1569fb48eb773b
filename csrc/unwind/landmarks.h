/* Where functions begin in code that cannot be read. The dump still has pointers to them: in
 * offset tables, vtables and variables, and in the part of .dynsym that its first page holds. */
#pragma once

#include "unwind/unwinder.h"

typedef struct {
    uint64_t address;
    uint64_t holder; /* where the dump has the pointer, or 0 */
} Landmark;

/* The last such place at or before `address` that is known to its own module or to `user`, which
 * may be NULL. Zeroed if there is none. */
Landmark landmark_before(Unwinder *unwinder, const Module *user, uint64_t address);
