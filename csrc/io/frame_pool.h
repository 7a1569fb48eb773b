/* Decodes the frames of a regular file on every core, and hands their bytes out in order.
 *
 * It stops before the first frame whose size it cannot tell, such as one that is cut short. */
#pragma once

#include "io/codec_interface.h"

typedef struct FramePool FramePool;

/* For the frames between two offsets. NULL if threads would not help, or cannot be had. */
FramePool *frame_pool_start(Input *input, const Codec *codec, uint64_t offset, uint64_t end);
void frame_pool_stop(FramePool *pool);

typedef enum { POOL_IN_FRAME, POOL_AT_FRAME, POOL_ENDED, POOL_FAILED } PoolState;

/* Gives `flow` some more output. With POOL_AT_FRAME or POOL_ENDED there was none, and `*offset` is
 * where the next frame starts. */
PoolState frame_pool_step(FramePool *pool, Flow *flow, uint64_t *offset, Error *error);
