/* The compression formats, behind one streaming interface. */
#pragma once

#include "io/flow.h"

/* What a step returns when memory runs out, as opposed to the data being damaged. */
extern const char CODEC_LACKS_MEMORY[];

typedef struct {
    const char *name;
    void *(*create)(void);
    const char *(*step)(void *decoder, Flow *flow); /* NULL, or what is wrong with the data */
    void (*destroy)(void *decoder);
    /* Optional. `save` returns a malloc'ed copy of the decoder's state, and `restore` returns to
     * it. `restart` goes back to the start of the stream, and keeps such copies valid. */
    void *(*save)(void *decoder);
    bool (*restore)(void *decoder, const void *saved);
    void (*restart)(void *decoder);
    bool may_be_padded; /* with zeros after a frame */
} Codec;

/* NULL if the bytes are not the start of a compressed stream. */
const Codec *codec_for(const uint8_t *head, size_t size);
