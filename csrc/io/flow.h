/* The input and output of one step of a decompressor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A step moves `in` and `out` past the bytes that it has read and written. */
typedef struct {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
    bool at_frame_end;   /* the input may stop here, and a new decoder may start here */
    bool has_spare_core; /* a step may leave work to a second thread */
    size_t zeros;        /* a step may add the bytes that it wrote, if it knows that all are zero */
    /* A step that has this many bytes in one piece may lend them, until the next step, instead of
     * writing them. It is 0 or the first `out_size`. */
    size_t borrows;
    const uint8_t *lent;
} Flow;

static inline void flow_advance(Flow *flow, size_t read, size_t written)
{
    flow->in += read;
    flow->in_size -= read;
    flow->out += written;
    flow->out_size -= written;
}

static inline void flow_set_output(Flow *flow, uint8_t *out, size_t size, bool may_borrow)
{
    flow->out = out;
    flow->out_size = size;
    flow->zeros = 0;
    flow->borrows = may_borrow ? size : 0;
    flow->lent = NULL;
}

/* Outputs as many of the bytes as there is room for, and returns that number. */
static inline size_t flow_give(Flow *flow, const uint8_t *bytes, size_t size, bool are_zeros)
{
    size = size < flow->out_size ? size : flow->out_size;
    if (size == flow->borrows && (uintptr_t)bytes % sizeof(uint64_t) == 0)
        flow->lent = bytes;
    else
        memcpy(flow->out, bytes, size);
    flow->zeros += are_zeros ? size : 0;
    flow_advance(flow, 0, size);
    return size;
}

/* Moves input to `buffer`, which has `*size` bytes. True once it has `wanted`. */
static inline bool flow_gather(Flow *flow, void *buffer, size_t *size, size_t wanted)
{
    size_t taken = wanted - *size < flow->in_size ? wanted - *size : flow->in_size;
    memcpy((uint8_t *)buffer + *size, flow->in, taken);
    flow_advance(flow, taken, 0);
    return (*size += taken) == wanted;
}
