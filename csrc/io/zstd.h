/* zstd, decoded block by block into a window of our own. Its bytes can then be lent without a copy,
 * and blocks of zeros need not be read at all. */
#pragma once

#include "io/codec_interface.h"

extern const Codec ZSTD_CODEC;
