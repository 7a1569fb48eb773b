/* What the tracer's files share. Names with linkage start with gdbext_, as the static library puts
 * them beside the program's own.
 *
 * The hooks run inside signal handlers, and signal handlers run inside the hooks. So the hot path
 * prepares its change where nothing reads it and commits by replacing the thread's position, which
 * fails if a handler made calls meanwhile. Rare work runs in a quiet section, with signals held.
 * Nothing calls malloc or takes a lock. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "layout/ring.h"
#include "preload/tracer/machine.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { FIRST_FRAMES = 256, FRAME_GROWTHS = 14, RETURN_SLOT_HINTS = 64 };
_Static_assert(FIRST_FRAMES << FRAME_GROWTHS == RING_MAX_DEPTH + 1, "the largest shadow stack");

/* A hook's arguments, and from where it was called. */
typedef struct {
    uint64_t function, return_address, body, sp;
} Event;

/* Serves one thread at a time, and passes to another after that one's end. */
typedef struct {
    RingThread ring;
    struct Profile *profile; /* NULL unless the run is recorded */
    uint32_t max_depth;      /* that `ring.frames` has room for */
    uint32_t growths;
    /* An interrupted hook may still write to an outgrown shadow stack, so each stays mapped. */
    RingFrame *grown_frames[FRAME_GROWTHS];
    /* The latest signal handler that ran on an alternate stack above the thread's own. */
    struct {
        uint64_t depth, sp, stack_start, stack_size;
    } handler;
    uint32_t return_slot_hints[RETURN_SLOT_HINTS];
    RingFrame first_frames[FIRST_FRAMES] __attribute__((aligned(64)));
    RingCall calls[];
} Thread;

extern RingRoot gdbext_ring_root;
extern THREAD_LOCAL Thread *gdbext_thread;

/* Read the position first: if the frames move after that, the commit fails. */
HOT RingFrame *frame_at(const Thread *thread, uint64_t position)
{
    IN_ORDER();
    return (RingFrame *)LOAD(thread->ring.frames) + ring_depth(position);
}
