/* Writes chunks to a sparse scratch file on a thread of its own, while the next are decoded. */
#pragma once

#include "io/files.h"

enum { SPILL_CHUNK = 128 << 10 }; /* a zstd block; it stays in the processor's cache */

typedef struct Spill Spill;

Spill *spill_open(Error *error);
/* Room for the next chunk, which stays readable after spill_submit until this is called again. */
uint8_t *spill_buffer(Spill *spill);
/* False once a write has failed. */
MUST_USE bool spill_submit(Spill *spill, uint64_t offset, size_t size);
/* Frees it, and returns the descriptor of a file of `size` bytes, or -1. */
int spill_finish(Spill *spill, uint64_t size, Error *error);
