/* The two functions that -finstrument-functions calls. */
#include "preload/tracer/profile.h"
#include "preload/tracer/stack.h"
#include "preload/tracer/threads.h"

#define HOOK __attribute__((visibility("default"), no_instrument_function, aligned(64)))
#define THIS_EVENT(function, return_address)                                                       \
    ((Event){(uint64_t)(function), (uint64_t)(return_address),                                     \
             (uint64_t)__builtin_return_address(0), (uint64_t)__builtin_dwarf_cfa()})

HOOK void __cyg_profile_func_enter(void *function, void *return_address);
HOOK void __cyg_profile_func_exit(void *function, void *return_address);

/* Both are false if a signal handler made calls since `position` was read. */
HOT bool push(Thread *thread, uint64_t position, RingFrame *frame, const Event *entry, bool inlined)
{
    frame->function = entry->function;
    frame->return_address = entry->return_address;
    frame->body = entry->body;
    frame->sp = entry->sp;
    frame->inlined = inlined;
    uint64_t next = position + RING_ONE_CALL + 1;
    if (UNLIKELY(!local_replace(&thread->ring.position, position, next)))
        return false;
    RingCall *call = &thread->calls[ring_sequence(next) & (thread->ring.capacity - 1)];
    call->function = entry->function;
    call->site = inlined ? entry->body : entry->return_address;
    call->unloads = LOAD(gdbext_ring_root.unloads);
    call->inlined = inlined;
    IN_ORDER();
    call->position = next;
    return true;
}

HOT bool push_timed(Thread *thread, uint64_t position, RingFrame *frame, const Event *entry,
                    bool inlined, const Path *path)
{
    const RingFrame call = profile_prepare(frame, path, entry);
    if (!push(thread, position, frame, entry, inlined))
        return false;
    profile_begin_call(thread->profile, &call, ring_depth(position) + 1);
    return true;
}

/* The slow paths take the event in registers, which lets the hooks jump to them. So they may be
 * the ones to hit a smashed return address, and reports know them by their prefix. */
#define EVENT_PARAMETERS uint64_t function, uint64_t return_address, uint64_t body, uint64_t sp
#define EVENT_ARGUMENTS(event) (event).function, (event).return_address, (event).body, (event).sp

OUT_OF_LINE static void gdbext_enter_in_general(EVENT_PARAMETERS)
{
    const Event entry = {function, return_address, body, sp};
    Thread *thread = gdbext_thread ? gdbext_thread : gdbext_attach_thread();
    for (bool pushed = !thread; !pushed;) {
        follow_fork(thread);
        uint64_t position = LOAD(thread->ring.position);
        uint32_t depth = ring_depth(position), max_depth = LOAD(thread->max_depth);
        RingFrame *top = frame_at(thread, position);
        Placement place = gdbext_place_entry(thread, top - depth, depth, &entry);
        if (place.depth < depth) {
            gdbext_pop_to(thread, position, place.depth);
        } else if (depth >= max_depth) {
            if (gdbext_grow_frames(thread))
                continue;
            local_add(&thread->ring.dropped, 1);
            if (thread->profile)
                gdbext_count_dropped_call();
            return;
        } else if (thread->profile) {
            const Path *path = profile_known_path(thread->profile, top, &entry);
            path = path ? path : gdbext_profile_new_path(thread, top, &entry, place.inlined);
            pushed = push_timed(thread, position, top + 1, &entry, place.inlined, path);
        } else {
            pushed = push(thread, position, top + 1, &entry, place.inlined);
        }
    }
}

OUT_OF_LINE static void gdbext_exit_in_general(EVENT_PARAMETERS)
{
    const Event exit = {function, return_address, body, sp};
    Thread *thread = gdbext_thread;
    follow_fork(thread);
    uint32_t depth = ring_depth(LOAD(thread->ring.position));
    const RingFrame *frames = frame_at(thread, 0);
    bool was_dropped = thread->ring.dropped && depth >= thread->max_depth &&
                       sp < frames[depth].sp + (body == return_address);
    uint32_t returning = was_dropped ? 0 : gdbext_place_exit(frames, depth, &exit);
    while (returning && ring_depth(LOAD(thread->ring.position)) >= returning)
        gdbext_pop_to(thread, LOAD(thread->ring.position), returning - 1);
}

HOT bool has_room_above(const Thread *thread, uint64_t position)
{
    IN_ORDER();
    return ring_depth(position) < LOAD(thread->max_depth);
}

HOT bool is_returning(const RingFrame *top, const Event *exit)
{
    if (UNLIKELY(top->function != exit->function))
        return false;
    if (exit->body == exit->return_address)
        return top->sp < exit->sp && top[-1].sp >= exit->sp;
    return top->sp == exit->sp;
}

OUT_OF_LINE static void gdbext_enter_timed(EVENT_PARAMETERS)
{
    const Event entry = {function, return_address, body, sp};
    Thread *thread = gdbext_thread;
    uint64_t position = LOAD(thread->ring.position);
    bool has_room = has_room_above(thread, position);
    RingFrame *top = frame_at(thread, position);
    if (LIKELY(has_room && profile_is_current(thread->profile) && called_directly(top, &entry))) {
        const Path *path = profile_known_path(thread->profile, top, &entry);
        if (LIKELY(path && push_timed(thread, position, top + 1, &entry, false, path)))
            return;
    }
    gdbext_enter_in_general(EVENT_ARGUMENTS(entry));
}

OUT_OF_LINE static void gdbext_exit_timed(EVENT_PARAMETERS)
{
    const Event exit = {function, return_address, body, sp};
    Thread *thread = gdbext_thread;
    uint64_t position = LOAD(thread->ring.position);
    const RingFrame *top = frame_at(thread, position);
    if (UNLIKELY(!profile_is_current(thread->profile) || !is_returning(top, &exit) ||
                 !pop_timed(thread, position, top)))
        gdbext_exit_in_general(EVENT_ARGUMENTS(exit));
}

void __cyg_profile_func_enter(void *function, void *return_address)
{
    const Event entry = THIS_EVENT(function, return_address);
    Thread *thread = gdbext_thread;
    if (LIKELY(thread)) {
        if (thread->profile)
            return gdbext_enter_timed(EVENT_ARGUMENTS(entry));
        uint64_t position = LOAD(thread->ring.position);
        bool has_room = has_room_above(thread, position);
        RingFrame *top = frame_at(thread, position);
        if (LIKELY(has_room && called_directly(top, &entry) &&
                   push(thread, position, top + 1, &entry, false)))
            return;
    }
    gdbext_enter_in_general(EVENT_ARGUMENTS(entry));
}

void __cyg_profile_func_exit(void *function, void *return_address)
{
    const Event exit = THIS_EVENT(function, return_address);
    Thread *thread = gdbext_thread;
    if (UNLIKELY(!thread))
        return;
    if (thread->profile)
        return gdbext_exit_timed(EVENT_ARGUMENTS(exit));
    uint64_t position = LOAD(thread->ring.position);
    if (UNLIKELY(!is_returning(frame_at(thread, position), &exit) || !pop(thread, position)))
        gdbext_exit_in_general(EVENT_ARGUMENTS(exit));
}
