#include "log/listed_frames.h"

#include <signal.h>
#include <string.h>

#include "base/text.h"

enum { OUTERMOST_FRAMES = 2 };

bool may_hold_trampoline(const char *path)
{
    const char *name = base_name(path);
    return starts_with(name, "libc.") || starts_with(name, "libc-") ||
           starts_with(name, "libpthread") || strstr(name, "vdso");
}

bool is_trampoline_name(const char *name)
{
    return in_word_list("__restore_rt __kernel_rt_sigreturn __kernel_sigreturn", name);
}

static bool is_handler_name(const char *name)
{
    static const char *const parts[] = {
        "ignalHandler",    "sigHandler",         "handle_fatal_signal",
        "CleanupOnSignal", "HandleExit",         "Process4Exit",
        "Process::Exit",   "report_fatal_error", NULL};
    return contains_any(name, parts);
}

bool may_be_trampoline(const LogTrace *trace, const LogFrame *frame)
{
    size_t index = (size_t)(frame - trace->frames.items);
    if (is_trampoline_name(frame->name))
        return true;
    /* glibc's is aligned and has no exported name. The same can hold for the caller of main. */
    return !frame->name && !frame->lacks_address && frame->address % TRAMPOLINE_ALIGNMENT == 0 &&
           (!frame->module || may_hold_trampoline(frame->module)) &&
           (index + OUTERMOST_FRAMES + 1 < trace->frames.count ||
            (index && is_handler_name(frame[-1].name)));
}

LogFrame *find_trampoline(const LogTrace *trace)
{
    size_t seen = 0;
    VEC_EACH (frame, &trace->frames) {
        if (!frame->aside && seen++ < HANDLER_FRAMES_MAX && may_be_trampoline(trace, frame))
            return frame;
    }
    return NULL;
}

bool lacks_trampoline(const LogTrace *trace)
{
    bool lacks = trace->format == LOG_BACKTRACE && trace->signal && !trace->list.starts_at_pc &&
                 trace->list.style != STYLE_REDIS && !trace->list.precedes_abort;
    VEC_EACH (frame, &trace->frames)
        lacks &= frame->kind != ADDRESS_TRAMPOLINE;
    return lacks;
}

void mark_handler_frames(LogTrace *trace, LogFrame *trampoline)
{
    if (trampoline) {
        trampoline->kind = ADDRESS_TRAMPOLINE;
        if (trampoline < VEC_LAST(&trace->frames) && !trampoline[1].by_frame_pointer)
            trampoline[1].kind = ADDRESS_EXACT;
        return;
    }
    bool is_handlers = false;
    for (size_t i = min_u64(trace->frames.count - 1, HANDLER_FRAMES_MAX);
         trace->frames.count && i-- > 0;) {
        is_handlers |= is_handler_name(trace->frames.items[i].name);
        trace->frames.items[i].aside |= is_handlers;
    }
}

bool lacks_interrupted_frame(const LogTrace *trace)
{
    VEC_EACH (frame, &trace->frames) {
        if (!frame->aside)
            return trace->list.style == STYLE_ENVOY && trace->signal != SIGABRT &&
                   frame->kind == ADDRESS_RETURN;
    }
    return false;
}

static void set_raised(LogFrame *frame, bool is_raised)
{
    uint64_t change =
        frame->lacks_address || !frame->address ? 0 : (uint64_t)(is_raised - frame->is_raised);
    frame->address += change;
    frame->offset += frame->base == FROM_NOWHERE ? 0 : change;
    frame->is_raised = is_raised;
}

/* The frame that a signal interrupted, with the calls that are inlined at its address. */
static void lower_interrupted(LogTrace *trace, LogFrame *first, AddressKind kind)
{
    uint64_t address = first->address;
    for (LogFrame *frame = first; frame <= VEC_LAST(&trace->frames); frame++) {
        if (frame > first && (frame->address != address || !frame[-1].file))
            break;
        set_raised(frame, false);
        frame->kind = kind;
    }
}

bool is_decrement_unsure(const LogTrace *trace)
{
    FrameLayout layout = trace->list.layout;
    return trace->format == LOG_BACKTRACE && trace->list.style == STYLE_PLAIN &&
           (layout == LAYOUT_AT_SIGN || layout == LAYOUT_BARE);
}

void assume_decrement(LogTrace *trace, bool is_decremented)
{
    VEC_EACH (frame, &trace->frames) {
        set_raised(frame, is_decremented);
        frame->kind = frame > trace->frames.items ? ADDRESS_RETURN : ADDRESS_UNSURE;
    }
    /* Seastar subtracts 1 even from the pc that a signal interrupted; the others do not. */
    if (!is_decremented || trace->list.layout == LAYOUT_BARE)
        return;
    LogFrame *trampoline = find_trampoline(trace);
    if (trampoline && trampoline < VEC_LAST(&trace->frames))
        lower_interrupted(trace, trampoline + 1, ADDRESS_UNSURE);
    if (trace->list.starts_at_pc)
        lower_interrupted(trace, trace->frames.items, trampoline ? ADDRESS_UNSURE : ADDRESS_EXACT);
}

bool has_mixed_offsets(const LogTrace *trace)
{
    bool is_mixed = trace->format == LOG_BACKTRACE &&
                    (trace->list.layout == LAYOUT_AT_SIGN || trace->list.style == STYLE_CLICKHOUSE);
    VEC_EACH (frame, &trace->frames)
        is_mixed &= frame->module || frame->address <= UINT32_MAX;
    return is_mixed;
}

/* Redis prints the pc ahead of its list, which shows where the handler's frames end. */
static void mark_pc(LogTrace *trace)
{
    VEC_EACH (frame, &trace->frames) {
        if (frame->address != trace->pc)
            continue;
        frame->kind = ADDRESS_EXACT;
        if (frame->aside)
            continue;
        if (frame > trace->frames.items && !frame[-1].aside)
            frame[-1].kind = ADDRESS_TRAMPOLINE;
        return;
    }
}

static bool has_frame_named(const LogTrace *trace, const char *names)
{
    VEC_EACH (frame, &trace->frames) {
        if (in_word_list(names, frame->name))
            return true;
    }
    return false;
}

/* LLVM's dump is a crash even if nothing after it names the signal. */
static void settle_llvm_signal(LogTrace *trace)
{
    bool aborts = trace->abort_message || trace->verdict || trace->terminated ||
                  has_frame_named(trace, "abort __GI_abort");
    trace->signal_is_assumed = !trace->signal && !aborts;
    trace->signal = trace->signal ?: aborts ? SIGABRT : SIGSEGV;
}

/* Newer versions of ClickHouse list their handler's frames too. A row has no names, but there the
 * trampoline in libc is the first address that is no offset in the program. */
static bool starts_in_handler(const LogTrace *trace)
{
    enum { REACH = 4 };
    const LogFrame *frames = trace->frames.items;
    for (size_t i = 0; i < min_u64(trace->frames.count, REACH); i++) {
        if (is_handler_name(frames[i].name) ||
            (i && frames[i - 1].address <= UINT32_MAX && frames[i].address > UINT32_MAX &&
             trace->list.layout == LAYOUT_BARE && may_be_trampoline(trace, &frames[i])))
            return true;
    }
    return false;
}

void settle_listed_frames(LogTrace *trace)
{
    ListState *list = &trace->list;
    if (trace->format != LOG_BACKTRACE)
        return;
    if (!trace->frames.count) { /* a heading alone may be that of another format */
        trace->signal = list->is_announced ? trace->signal : 0;
        return;
    }
    if (list->style == STYLE_CLICKHOUSE && starts_in_handler(trace))
        list->starts_at_pc = false;
    assume_decrement(trace, list->layout == LAYOUT_QUOTED || is_decrement_unsure(trace));
    if (list->starts_at_pc && list->layout != LAYOUT_QUOTED)
        trace->frames.items[0].kind =
            list->style == STYLE_CLICKHOUSE ? ADDRESS_UNSURE : ADDRESS_EXACT;
    if (trace->pc)
        mark_pc(trace);
    if (!trace->signal && list->distant_signal && find_trampoline(trace))
        trace->signal = list->distant_signal;
    if (list->style == STYLE_LLVM)
        settle_llvm_signal(trace);
}
