/* Finds copies of the command line and the environment. The loader spills vector registers that
 * have held pieces of them onto the stack, and programs copy them there.
 *
 * A copy is any 8 bytes in a row of that text, or a value of 6 or 7, at any alignment. */
#pragma once

#include "base/reader.h"

enum {
    AT_RANDOM_SIZE = 16, /* these bytes lie just below the strings, and are a secret themselves */
    SECRETS_FILTER_SIZE = 1 << 20, /* a smaller filter gives the same result, more slowly */
};

typedef struct {
    Reader text;      /* strings, each ended by a zero */
    Reader moved;     /* more of them, if they are not all in one place */
    Reader published; /* the crash's message, which the report shows and so must stay */
    uint8_t *filter;  /* a Bloom filter, zeroed at first */
    size_t filter_size;
} Secrets;

/* Fills the filter in, whose size is a power of two. */
void secrets_learn(Secrets *secrets);
/* Overwrites the copies in `bytes`. `before` and `after` are the 8 bytes on either side. */
void secrets_blank(const Secrets *secrets, uint64_t before, uint8_t *bytes, size_t size,
                   uint64_t after);
