/* What the decoder of each compression format provides. */
#pragma once

#include "io/flow.h"
#include "io/input.h"

enum { CODEC_WINDOW_LOG_MAX = 31 };

/* What a step returns when memory runs out, as opposed to the data being damaged. */
extern const char CODEC_LACKS_MEMORY[];

typedef struct {
    const char *name;
    void *(*create)(void);
    const char *(*step)(void *decoder, Flow *flow); /* NULL, or what is wrong with the data */
    void (*destroy)(void *decoder);
    /* Optional. `save` returns a malloc'ed copy of the decoder's state, and `restore` returns to
     * it. `restart` prepares for a new frame, and keeps such copies valid. */
    void *(*save)(void *decoder);
    bool (*restore)(void *decoder, const void *saved);
    void (*restart)(void *decoder);
    /* Optional. Shows a new decoder the start of the file, which it will not be given as input. */
    void (*prime)(void *decoder, const uint8_t *head);
    /* Optional. The size of the frame at `offset` of a regular file, from its headers alone, or 0.
     * Adds about the size of its content to `*content`. */
    uint64_t (*measure_frame)(const Input *input, uint64_t offset, uint64_t *content);
    bool may_be_padded; /* with zeros after a frame */
} Codec;
