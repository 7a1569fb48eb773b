/* An overflow is a fault within the frames in use, or just below them. Hitting a guard is not
 * enough, as an overrun of a neighbouring buffer does that too. Nor is a guard needed in the map:
 * one that madvise made lies within the stack's own mapping. */
#include "cause/overflow.h"

#include <inttypes.h>
#include <signal.h>

#include "cause/address.h"

enum { CALLERS_SEARCHED = 4, FRAME_MAX = 1 << 30, SIGNAL_FRAME_ROOM = 16 << 10 };

/* The sp of one of the nearest callers, or 0. A function with a huge frame can move sp past the
 * guard into other memory; the fault then comes when memset, say, runs up into the guard. */
static uint64_t callers_sp(const Analysis *analysis)
{
    const Stack *stack = crashed_thread(analysis)->stack;
    size_t first = analysis->cause.frame;
    uint64_t sp = 0;
    for (size_t i = first + 1; i < stack->frames.count && i - first <= CALLERS_SEARCHED; i++) {
        const StackFrame *frame = &stack->frames.items[i];
        if (frame[-1].is_trampoline || (frame->after_gap && !frame[-1].is_missing) ||
            frame->is_unsure || frame->sp - frame[-1].sp > FRAME_MAX)
            break;
        sp = frame->sp;
    }
    return sp;
}

/* Probes go further below the stack pointer than a push or the red zone does. */
static bool is_probe(const Accesses *accesses, uint64_t address)
{
    return accesses->count && accesses->items[0].by_sp && accesses->items[0].address == address;
}

static const char *explain_by_address(Analysis *analysis, const Accesses *accesses, uint64_t sp)
{
    const Dump *dump = analysis->process.dump;
    uint64_t address = analysis->cause.signal.address, top = callers_sp(analysis);
    const Segment *stack = dump_stack_at(dump, max_u64(top, sp));
    bool probes = address < sp && is_probe(accesses, address);
    if (address < NULL_REACH || (address + DUMP_PAGE <= sp && !probes))
        return NULL;
    bool below_stack = stack && address < stack->start;
    bool in_frames = address < max_u64(top, sp) || address / DUMP_PAGE == sp / DUMP_PAGE;
    if (!stack && !top) /* Crashpad saves no stack once sp has left it */
        in_frames = dump->lacks_map && (in_frames || address - sp < NULL_REACH);
    if (!in_frames && !below_stack)
        return NULL;
    if (top || !below_stack || dump_segment_at(dump, address))
        return arena_printf(&analysis->report.arena,
                            "address 0x%" PRIx64 " is past the stack's end, in or beyond its guard",
                            address);
    return arena_printf(&analysis->report.arena,
                        "address 0x%" PRIx64
                        " is near the stack pointer, which is outside every stack: the stack grew "
                        "past its guard page, or was unmapped, or the stack pointer is corrupt",
                        address);
}

static const char *explain_without_address(const Analysis *analysis, const Accesses *accesses,
                                           uint64_t sp)
{
    const Signal *signal = &analysis->cause.signal;
    const Segment *stack = dump_stack_at(analysis->process.dump, max_u64(callers_sp(analysis), sp));
    if (!stack)
        return NULL;
    /* The kernel kills a thread whose stack cannot take the frame of a signal. */
    if (signal->has_details && accesses->lists_all && sp < stack->start + SIGNAL_FRAME_ROOM)
        return "the stack had no room for a signal handler's frame";
    return sp < stack->start + (signal->has_details ? 0 : DUMP_PAGE / 4)
               ? "the stack pointer is at the stack's guard"
               : NULL;
}

bool explain_overflow(Analysis *analysis, const Accesses *accesses)
{
    Cause *cause = &analysis->cause;
    unsigned number = analysis->process.dump->arch->sp;
    uint64_t sp = cause->registers->value[number];
    if (cause->signal.number != SIGSEGV || !register_known(cause->registers, number))
        return false;
    const char *message = cause->has_address ? explain_by_address(analysis, accesses, sp)
                                             : explain_without_address(analysis, accesses, sp);
    if (message) {
        cause->kind = KIND_STACK_OVERFLOW;
        cause->message = message;
    }
    return message != NULL;
}
