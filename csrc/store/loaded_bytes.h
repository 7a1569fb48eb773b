#pragma once

#include "base/error.h"

/* Makes the stripped `copy` load exactly as `original` does, or fails with ERROR_DAMAGED.
 *
 * eu-strip writes sections, and zeros between them. But a segment may hold bytes of no section,
 * such as the program headers that llvm-bolt has moved. Those are put back. */
MUST_USE bool loaded_bytes_restore(const char *original, const char *copy, Error *error);
