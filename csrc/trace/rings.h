/* The tracer's rings and shadow stacks in a dump. */
#pragma once

#include "layout/ring.h"
#include "trace/trace.h"

typedef struct {
    Dump *dump;
    RingRoot root;
    VEC(RingThread) threads; /* those that have made calls, the latest to start first */
    bool whole;              /* the dump has the entire list */
} Rings;

/* `threads` is empty if the program had no tracer. False if it had one of another version. */
MUST_USE bool rings_open(Rings *rings, Dump *dump, Error *error);
void rings_close(Rings *rings);
const RingThread *rings_of_thread(const Rings *rings, int tid); /* or NULL */

/* Both are false if the dump lacks the item, or if it is not the one asked for. Calls are counted
 * back from the newest, which is 0. */
bool ring_frame(const Rings *rings, const RingThread *thread, uint32_t depth, RingFrame *frame);
bool ring_call(const Rings *rings, const RingThread *thread, uint32_t age, RingCall *call);
