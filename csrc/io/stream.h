/* An input's content, decompressed if necessary. Reads are sequential, but can be rewound. */
#pragma once

#include "io/input.h"

typedef struct Stream Stream;

Stream *stream_open(Input *input, Error *error);
void stream_close(Stream *stream);
bool stream_is_compressed(const Stream *stream);
/* Accepts zeros after the compressed data in any format, as bsdtar writes them. */
void stream_allow_padding(Stream *stream);
uint64_t stream_position(const Stream *stream);

/* `*got` is short only at the end or on a failure; the bytes that it counts are there either way.
 */
MUST_USE bool stream_read(Stream *stream, uint8_t *buffer, size_t size, size_t *got, Error *error);

typedef struct {
    const uint8_t *bytes; /* they last until the stream's next read or move */
    size_t size;
    bool are_zeros; /* known without looking */
} Borrowed;

/* Like stream_read, but uses `buffer` only if the decoder does not have the bytes in one piece. */
MUST_USE bool stream_borrow(Stream *stream, uint8_t *buffer, size_t size, Borrowed *borrowed,
                            Error *error);

/* Makes the present position one that stream_approach can return to, if the format allows.
 * The starts of frames are such positions anyway. */
void stream_mark(Stream *stream);
/* Moves as near to `position` as it can without decoding, and not past it. */
MUST_USE bool stream_approach(Stream *stream, uint64_t position, Error *error);

static inline void close_stream_at(Stream **stream)
{
    stream_close(*stream);
}
