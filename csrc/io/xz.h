/* xz, as whole streams or block by block. */
#pragma once

#include "base/vec.h"
#include "io/codec_interface.h"

extern const Codec XZ_CODEC;
/* Takes each block for a frame, so that blocks can be decoded side by side, or again. Its input is
 * only the range that xz_find_blocks gives. */
extern const Codec XZ_BLOCKS_CODEC;

/* Where the blocks are, if a regular file is one stream of several, as from `xz -T`, and its
 * header, index and footer are sound. */
bool xz_find_blocks(const Input *input, Range *blocks);
