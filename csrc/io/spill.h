/* Writes chunks to a sparse scratch file on a thread of its own, while the next are decoded. */
#pragma once

#include "io/files.h"

enum { SPILL_CHUNK = 128 << 10 }; /* a zstd block; it stays in the processor's cache */

typedef struct Spill Spill;

Spill *spill_open(Error *error);
/* Copies up to SPILL_CHUNK bytes. False once a write has failed. */
MUST_USE bool spill_add(Spill *spill, uint64_t offset, const uint8_t *bytes, size_t size);
/* Frees it, and returns the descriptor of a file of `size` bytes, or -1. */
int spill_finish(Spill *spill, uint64_t size, Error *error);
