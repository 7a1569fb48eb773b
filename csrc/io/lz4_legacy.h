/* The format of `lz4 -l`, for which liblz4 has no stream decoder: a magic number, then blocks, each
 * after its compressed size. It has no checksum. */
#pragma once

#include "io/flow.h"

#define LZ4_LEGACY_MAGIC "\x02\x21\x4c\x18"

void *lz4_legacy_create(void); /* free() destroys it */
const char *lz4_legacy_step(void *decoder, Flow *flow);
