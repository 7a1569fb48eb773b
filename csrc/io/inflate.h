/* Inflates a deflate stream a part at a time, from the start of any of its blocks. libdeflate needs
 * room for the whole output, and zlib takes twice as long. */
#pragma once

#include "base/reader.h"

enum {
    INFLATE_WINDOW = 32 << 10, /* how far back a stream refers to its output */
    INFLATE_OVERRUN = 320,     /* how far beyond its limit a step may write */
};

/* A table's root is indexed by this many bits. Longer codes lead to a second level. */
enum { LITERAL_ROOT_BITS = 11, DISTANCE_ROOT_BITS = 8, CODE_BITS_MAX = 15 };
enum { LITERAL_CODES = 288, DISTANCE_CODES = 32 };

typedef struct {
    Reader packed;
    uint64_t bit; /* the next one to read */
    enum { BETWEEN_BLOCKS, IN_STORED_BLOCK, IN_CODED_BLOCK } place;
    bool is_last_block;
    size_t stored_left;
    uint32_t
        literals[(1 << LITERAL_ROOT_BITS) + (LITERAL_CODES << (CODE_BITS_MAX - LITERAL_ROOT_BITS))];
    uint32_t distances[(1 << DISTANCE_ROOT_BITS) +
                       (DISTANCE_CODES << (CODE_BITS_MAX - DISTANCE_ROOT_BITS))];
} Inflater;

typedef enum {
    INFLATE_FULL,       /* it reached the limit */
    INFLATE_BLOCK_END,  /* `bit` is a place to start from later */
    INFLATE_STREAM_END, /* `bit` follows the last block */
    INFLATE_DAMAGED,
} InflateOutcome;

/* `bit` is 0, or where a block has ended. */
void inflater_start(Inflater *inflater, Reader packed, uint64_t bit);
/* Writes at `*out`, and advances it. The earlier output lies between `window` and there. */
InflateOutcome inflater_step(Inflater *inflater, const uint8_t *window, uint8_t **out,
                             const uint8_t *limit);
