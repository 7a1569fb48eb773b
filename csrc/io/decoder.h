/* Feeds a range of an input to a codec, and puts its faults into words. */
#pragma once

#include "io/codec_interface.h"

enum { DECODER_BUFFER = 128 << 10 };

typedef struct {
    Input *input;
    const Codec *codec;
    void *state;
    uint64_t offset, end; /* of the input that is not yet in `buffer` */
    bool may_be_padded, has_ended;
    Flow flow;
    uint8_t buffer[DECODER_BUFFER];
} Decoder;

/* Follow it with decoder_start_frame. */
void decoder_init(Decoder *decoder, Input *input, const Codec *codec, uint64_t end);
void decoder_free(Decoder *decoder);

/* Of the next byte that the codec will see. */
static inline uint64_t decoder_offset(const Decoder *decoder)
{
    return decoder->offset - decoder->flow.in_size;
}

MUST_USE bool decoder_start_frame(Decoder *decoder, uint64_t offset, Error *error);
/* Returns to a state that the codec has saved at this offset. False if it no longer can. */
bool decoder_restore(Decoder *decoder, uint64_t offset, const void *saved);

/* Decodes some more into `flow`, or sets `has_ended`. */
MUST_USE bool decoder_step(Decoder *decoder, Error *error);
/* Whether its error's message, which slim cores store, says that the data is wrong and not only cut
 * short. A checksum comes last, so bytes that were decoded earlier may be wrong too. */
bool means_corruption(const char *fault);
