/* The input and output of one step of a decompressor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A step moves `in` and `out` past the bytes that it has read and written. */
typedef struct {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
    bool at_frame_end; /* the input may stop here */
    size_t zeros;      /* a step may add the bytes that it wrote, if it knows that all are zero */
} Flow;

static inline void flow_advance(Flow *flow, size_t read, size_t written)
{
    flow->in += read;
    flow->in_size -= read;
    flow->out += written;
    flow->out_size -= written;
}
