#include "log/same_crash.h"

#include <signal.h>

#include "base/text.h"

enum { NEXT_LINES_REACH = 512, PID_MAX = 1 << 22 };

/* A line with syslog's prefix has the pid there, even if its text has none. */
static int pid_of(const LogTrace *trace)
{
    return trace->pid
               ?: trace->writer <= PID_MAX && trace->format != LOG_KERNEL ? (int)trace->writer
                                                                          : 0;
}

bool is_from_outside(const LogTrace *trace)
{
    return trace->format == LOG_SYSTEMD || trace->format == LOG_GDB ||
           trace->format == LOG_TOMBSTONE;
}

/* Traces do not end in the order in which they start, so either may come first. */
static bool are_adjacent(const LogTrace *a, const LogTrace *b)
{
    return b->start <= a->end + NEXT_LINES_REACH && a->start <= b->end + NEXT_LINES_REACH;
}

bool is_caught_abort(const LogTrace *trace)
{
    return trace->format == LOG_SANITIZER && trace->signal == SIGABRT &&
           (!trace->verdict || trace->signal_is_assumed);
}

/* Whether `caught` is the abort with which a panic or a failed CHECK ends. */
static bool ends_in(const LogTrace *failure, const LogTrace *caught)
{
    return is_caught_abort(caught) && failure->format != LOG_SANITIZER &&
           (failure->verdict || failure->format == LOG_GO) && !is_from_outside(failure) &&
           failure->writer == caught->writer && (!failure->pid || failure->pid == caught->pid) &&
           failure->start < caught->start && are_adjacent(failure, caught);
}

/* `bt` and then `bt full`, without the line that tells of the signal. */
static bool is_same_stack(const LogTrace *a, const LogTrace *b)
{
    bool is_same = !b->has_heading && a->frames.count == b->frames.count;
    for (size_t i = 0; is_same && i < a->frames.count; i++)
        is_same = a->frames.items[i].address == b->frames.items[i].address;
    return is_same;
}

/* gdb, run twice on one core. */
static bool is_same_stop(const LogTrace *a, const LogTrace *b)
{
    return a->tid && a->tid == b->tid && a->signal == b->signal;
}

bool is_same_crash(const LogTrace *a, const LogTrace *b)
{
    if (a->format != b->format && (a->format == LOG_SYSTEMD || b->format == LOG_SYSTEMD)) {
        if (a->tid && a->tid == b->tid)
            return true;
        if (pid_of(a) && pid_of(b))
            return pid_of(a) == pid_of(b);
    }
    if (a->list.report_key && a->list.report_key == b->list.report_key)
        return true;
    if (b->start > a->end + SAME_CRASH_REACH)
        return false;
    if (ends_in(a, b) || ends_in(b, a))
        return true;
    if (a->list.precedes_abort && b->list.is_announced)
        return same_text(a->verdict, b->verdict);
    if (a->format == LOG_JVM && b->format == LOG_JVM) /* its summary, and then its file */
        return a->pid == b->pid && a->threads.count && a->threads.items[0].is_cut &&
               a->frames.count == 1;
    if (a->format == LOG_GDB && b->format == LOG_GDB)
        return is_same_stack(a, b) || is_same_stop(a, b);
    if (a->format == LOG_SYSTEMD && b->format == LOG_GDB) /* `coredumpctl gdb` prints both */
        return is_same_stop(a, b) || (!b->tid && a->signal == b->signal);
    if (a->format == LOG_GLOG && b->format == LOG_BACKTRACE) /* a CHECK, and then folly's handler */
        return !a->from_signal_handler && b->signal == SIGABRT && b->list.is_announced &&
               a->writer == b->writer && are_adjacent(a, b);
    if (a->format == b->format) /* Abseil reports a CHECK, and then its abort */
        return a->format == LOG_GLOG && !a->from_signal_handler && b->from_signal_handler &&
               b->signal == SIGABRT && a->writer == b->writer;
    if (a->pid && b->pid)
        return a->pid == b->pid;
    if (b->format == LOG_KERNEL)
        return a->signal == b->signal && (!a->tid || a->tid == b->tid);
    if (is_from_outside(b) && !is_from_outside(a)) /* a panic, and then gdb's stop at its abort */
        return a->signal == b->signal && are_adjacent(a, b) &&
               (b->format == LOG_GDB || (b->tid && a->start < b->start)) &&
               (!a->tid || !b->tid || a->tid == b->tid);
    return a->signal == b->signal && b->format == LOG_HANDLER;
}

bool tells_more(const LogTrace *a, const LogTrace *b)
{
    if (a->format == LOG_GDB && is_from_outside(b))
        return a->threads.items[0].frames.end > a->threads.items[0].frames.start + 1 &&
               (b->format != LOG_GDB || a->frames.count > b->frames.count);
    if ((ends_in(a, b) && a->frames.count > 1) || (a->list.is_announced && b->list.precedes_abort))
        return true;
    bool has_one_frame =
        b->frames.count == 1 && b->format != LOG_HANDLER && b->format != LOG_PYTHON;
    /* ClickHouse lists bare addresses first, and then the same frames with names. */
    bool adds_names = b->list.layout == LAYOUT_BARE && a->list.layout == LAYOUT_NUMBERED;
    return a->format == LOG_HANDLER || b->format == LOG_KERNEL || adds_names ||
           (has_one_frame && a->frames.count > 1);
}

void complete_from(LogTrace *trace, const LogTrace *other)
{
    if (ends_in(trace, other)) {
        trace->end = max_u64(trace->end, other->end);
        return;
    }
    bool lacks_words = is_from_outside(trace) || is_caught_abort(trace);
    trace->tid = trace->tid ?: other->tid;
    trace->pid = trace->pid ?: other->pid;
    trace->start = min_u64(trace->start, other->start);
    trace->end = max_u64(trace->end, other->end);
    if (trace->signal_is_assumed && !other->signal_is_assumed) {
        trace->signal = other->signal;
        trace->signal_is_assumed = false;
    }
    if (!lacks_words || trace->signal != other->signal)
        return;
    if (!trace->has_code && other->has_code) {
        trace->has_code = true;
        trace->code = other->code;
        trace->has_address = other->has_address;
        trace->address = other->address;
    }
    trace->is_panic |= other->is_panic;
    if (other->verdict && (!trace->verdict || trace->format == LOG_SANITIZER))
        trace->verdict = arena_strdup(&trace->arena, other->verdict);
}
