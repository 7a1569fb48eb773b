/* The compression formats, behind one streaming interface. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A step advances both sides past what it used. */
typedef struct {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
    bool at_frame_end; /* the input may stop here */
} Flow;

/* What a step returns when the fault is not the data's. */
extern const char CODEC_LACKS_MEMORY[];

typedef struct {
    const char *name;
    void *(*create)(void);
    const char *(*step)(void *decoder, Flow *flow); /* NULL, or what is wrong with the data */
    void (*destroy)(void *decoder);
    /* Optional: a malloc'ed copy of a decoder's state, the way back to it, and a way back to
     * the start that keeps such copies valid. */
    void *(*save)(void *decoder);
    bool (*restore)(void *decoder, const void *saved);
    void (*restart)(void *decoder);
} Codec;

/* NULL if the bytes are not the start of a compressed stream. */
const Codec *codec_for(const uint8_t *head, size_t size);
