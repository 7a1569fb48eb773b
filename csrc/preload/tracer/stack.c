#include "preload/tracer/stack.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LONGEST_PROLOGUE = 512, LARGEST_FRAME = 1 << 30 };

/* Where the return address lies, at the top of the frame. A stale copy can give too low an answer,
 * which errs towards keeping frames. */
static uint64_t return_slot(const Event *entry)
{
    const uint64_t *slot = (const uint64_t *)entry->sp;
    while (CALL_PUSHES_RETURN_ADDRESS && *slot != entry->return_address &&
           (uint64_t)slot - entry->sp < LARGEST_FRAME)
        slot++;
    return (uint64_t)slot;
}

uint64_t gdbext_frame_bytes(const RingFrame *caller, const Event *entry)
{
    if (called_directly(caller, entry))
        return caller->sp - entry->sp;
    return CALL_PUSHES_RETURN_ADDRESS ? return_slot(entry) + 8 - entry->sp : 0;
}

static bool on_signal_stack(stack_t *stack)
{
    return syscall(SYS_sigaltstack, NULL, stack) == 0 && (stack->ss_flags & SS_ONSTACK);
}

static bool lies_on(const stack_t *stack, uint64_t address)
{
    return address - (uint64_t)stack->ss_sp < stack->ss_size;
}

bool gdbext_changed_stacks(const RingFrame *caller, const Event *entry)
{
    stack_t stack;
    return !called_directly(caller, entry) && on_signal_stack(&stack) &&
           !lies_on(&stack, caller->sp);
}

/* Whether the entry is of a function inlined into the real frame that `frames[*depth]` is part of.
 * The alternative is that the same place made a new call after that frame was abandoned. An inlined
 * body that is entered again has been abandoned as well, which lowers `depth`. */
static bool inlined_into(const RingFrame *frames, uint32_t *depth, const Event *entry)
{
    if (frames[*depth].return_address != entry->return_address)
        return false;
    bool in_own_code = entry->body - entry->function < LONGEST_PROLOGUE;
    for (const RingFrame *frame = &frames[*depth];; frame--) {
        if (frame->body == entry->body) {
            if (frame->inlined)
                *depth = (uint32_t)(frame - frames) - 1;
            return frame->inlined;
        }
        if (entry->function < frame->body && frame->body < entry->body)
            in_own_code = false;
        if (!frame->inlined)
            return !in_own_code || follows_direct_call(entry->return_address);
    }
}

/* The caller's frame ends above the new one. A hint spares searching a large frame each time. */
static uint64_t return_slot_below(Thread *thread, const RingFrame *caller, const Event *entry)
{
    uint32_t *hint = &thread->return_slot_hints[(entry->body >> 4) % RETURN_SLOT_HINTS];
    uint64_t slot = entry->sp + *hint;
    if (slot + 8 == caller->sp && *(const uint64_t *)slot == entry->return_address)
        return slot;
    slot = return_slot(entry);
    *hint = (uint32_t)(slot - entry->sp);
    return slot;
}

static Placement place_on_same_stack(Thread *thread, const RingFrame *frames, uint32_t depth,
                                     const Event *entry)
{
    for (uint64_t slot = 0; depth; depth--) {
        const RingFrame *frame = &frames[depth];
        if (frame->sp < entry->sp)
            continue;
        if (frame->sp > entry->sp) {
            slot = slot ? slot : return_slot_below(thread, frame, entry);
            if (slot < frame->sp)
                break;
        }
        if (inlined_into(frames, &depth, entry))
            return (Placement){depth, true};
    }
    return (Placement){depth, false};
}

Placement gdbext_place_entry(Thread *thread, const RingFrame *frames, uint32_t depth,
                             const Event *entry)
{
    __typeof__(thread->handler) *handler = &thread->handler;
    if (handler->depth && handler->depth <= depth && frames[handler->depth].sp == handler->sp &&
        entry->sp - handler->stack_start >= handler->stack_size)
        depth = (uint32_t)handler->depth - 1;
    Placement placement = place_on_same_stack(thread, frames, depth, entry);
    stack_t stack;
    if (placement.depth == depth || !on_signal_stack(&stack))
        return placement;
    /* Addresses on the signal stack say nothing of the frames that the signal interrupted. */
    while (depth > placement.depth && lies_on(&stack, frames[depth].sp))
        depth--;
    if (depth == placement.depth)
        return placement;
    *handler = (__typeof__(*handler)){depth + 1, entry->sp, (uint64_t)stack.ss_sp, stack.ss_size};
    return (Placement){depth, false};
}

/* The depth of the frame that is returning, or 0 if its entry was not seen. */
uint32_t gdbext_place_exit(const RingFrame *frames, uint32_t depth, const Event *exit)
{
    /* If the function jumped to the hook, its frame is gone and `sp` is its caller's. */
    bool jumped = exit->body == exit->return_address;
    uint32_t found = 0;
    for (; depth; depth--) {
        const RingFrame *frame = &frames[depth];
        bool below = frame->sp < exit->sp;
        if (found && !below && (jumped || (frame->function != exit->function && !frame->inlined)))
            break;
        if (frame->function != exit->function || (jumped && (!below || frame->inlined)))
            continue;
        found = depth;
        if (!below)
            break;
    }
    return found;
}
