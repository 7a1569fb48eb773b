/* A thread's running totals for each call path, kept in the trace file. */
#pragma once

#include "preload/tracer/paths.h"

/* The first two need a quiet section. */
void gdbext_profile_attach(Thread *thread);
void gdbext_profile_after_fork(void);
void gdbext_profile_restart(Thread *thread);
const Path *gdbext_profile_new_path(Thread *thread, const RingFrame *caller, const Event *entry,
                                    bool inlined);
void gdbext_profile_add_span(Profile *profile, const Path *path, uint64_t start, uint64_t ticks);
void gdbext_count_dropped_call(void);

/* False in a forked child, whose records are still its parent's. */
HOT bool profile_is_current(const Profile *profile)
{
    return LOAD(*profile->process_generation) == profile->generation;
}

HOT const Path *profile_known_path(Profile *profile, const RingFrame *caller, const Event *entry)
{
    const Path *parent = (const Path *)caller->path;
    PathTable *table = LOAD(profile->table);
    Path *path;
    path_slot(table, parent->context, entry->body, entry->return_address, &path);
    if (UNLIKELY(!path && profile->tree_is_full))
        path_slot(table, parent->function_id, entry->body, entry->return_address, &path);
    return LIKELY(path && path->unloads == LOAD(gdbext_ring_root.unloads)) ? path : NULL;
}

/* Fills the profile's part of a frame that is about to be pushed, and returns a copy of it. */
HOT RingFrame profile_prepare(RingFrame *frame, const Path *path, const Event *entry)
{
    uint64_t gap = frame[-1].sp - entry->sp;
    RingFrame call = {
        .level = path->function->level + 1,
        .path = (uint64_t)path,
        .started = ticks_now(),
        .stack_bytes = frame[-1].stack_bytes + (gap <= path->max_gap ? gap : path->frame_bytes),
    };
    frame->level = call.level;
    frame->path = call.path;
    frame->started = call.started;
    frame->stack_bytes = call.stack_bytes;
    return call;
}

/* Levels are stored and not counted up and down, so a longjmp out of a hook cannot skew them. */
HOT void profile_open_call(Profile *profile, const RingFrame *frame, uint32_t depth)
{
    const Path *path = (const Path *)frame->path;
    TraceFunction *function = path->function;
    TraceThread *thread = profile->thread;
    function->level = frame->level;
    if (UNLIKELY(frame->level > function->max_level))
        function->max_level = frame->level;
    path->call->open_thread = profile->thread_id;
    path->call->open_since = thread->last_event = frame->started;
    if (UNLIKELY(depth > thread->max_depth))
        thread->max_depth = depth;
    if (UNLIKELY(frame->stack_bytes > thread->stack_bytes)) {
        thread->stack_bytes = frame->stack_bytes;
        thread->deepest_call = path->id;
    }
}

HOT void profile_begin_call(Profile *profile, const RingFrame *frame, uint32_t depth)
{
    local_add(&((const Path *)frame->path)->call->count, 1);
    profile_open_call(profile, frame, depth);
}

HOT void profile_leave_level(const RingFrame *frame)
{
    const Path *path = (const Path *)frame->path;
    path->function->level = frame->level - 1;
    path->call->open_since = 0;
}

HOT void profile_end_call(Profile *profile, const RingFrame *frame, uint64_t now)
{
    const Path *path = (const Path *)frame->path;
    /* Two processors' counters may differ a little. */
    uint64_t ticks = now > frame->started ? now - frame->started : 0;
    local_add(&path->call->ticks, ticks);
    local_add(&path->call->outermost_ticks, frame->level == 1 ? ticks : 0);
    profile->thread->last_event = now;
    if (UNLIKELY(ticks >= profile->shortest_span))
        gdbext_profile_add_span(profile, path, frame->started, ticks);
}

HOT bool pop(Thread *thread, uint64_t position)
{
    return local_replace(&thread->ring.position, position, position - 1);
}

HOT bool pop_timed(Thread *thread, uint64_t position, const RingFrame *frame)
{
    const RingFrame call = *frame;
    uint64_t now = ticks_now();
    profile_leave_level(&call);
    if (UNLIKELY(!pop(thread, position)))
        return false;
    profile_end_call(thread->profile, &call, now);
    return true;
}

static inline void gdbext_pop_to(Thread *thread, uint64_t position, uint32_t depth)
{
    while (ring_depth(position) > depth &&
           (thread->profile ? pop_timed(thread, position, frame_at(thread, position))
                            : pop(thread, position)))
        position--;
}

static inline void follow_fork(Thread *thread)
{
    if (thread->profile && UNLIKELY(!profile_is_current(thread->profile)))
        gdbext_profile_restart(thread);
}
