#include "log/fate.h"

#include <signal.h>

#include "base/map.h"
#include "base/text.h"
#include "log/line.h"

static size_t count_frames(const LogTrace *trace, const LogThread *thread)
{
    size_t count = 0;
    for (size_t i = thread->frames.start; i < thread->frames.end; i++)
        count += !trace->frames.items[i].aside;
    return count;
}

/* A session may show one thread several times: at the stop, then with `bt`, then with `bt full`. */
static void keep_longest_stacks(LogTrace *trace)
{
    CLEANUP(map_free) Map by_number = {0};
    VEC_EACH (thread, &trace->threads) {
        LogThread *other = map_get(&by_number, thread->number + 1);
        bool is_longer = !other || count_frames(trace, thread) >= count_frames(trace, other);
        LogThread *kept = is_longer ? thread : other, *dropped = is_longer ? other : thread;
        if (dropped) {
            dropped->is_superseded = true;
            kept->tid = kept->tid ?: dropped->tid;
            kept->name = kept->name ?: dropped->name;
        }
        map_add(&by_number, thread->number + 1, kept);
    }
}

static bool calls(const LogTrace *trace, const LogThread *thread, const char *functions)
{
    for (size_t i = thread->frames.start; i < thread->frames.end; i++) {
        if (!trace->frames.items[i].aside && in_word_list(functions, trace->frames.items[i].name))
            return true;
    }
    return false;
}

static bool aborts(const LogTrace *trace, const LogThread *thread)
{
    return calls(trace, thread, "abort __GI_abort");
}

/* gdb says that `bt 20` left frames out only if it was typed, and people paste parts of stacks. */
static bool reaches_start(const LogTrace *trace, const LogThread *thread)
{
    const LogFrame *last = NULL;
    for (size_t i = thread->frames.start; i < thread->frames.end; i++)
        last = trace->frames.items[i].aside ? last : &trace->frames.items[i];
    const char *name = last ? last->name : "";
    if (!name)
        return count_frames(trace, thread) > 1 &&
               !(last > trace->frames.items && last[-1].address == last->address);
    return ends_with(name, "main") || strstr(name, "clone") || strstr(name, "_start") ||
           in_word_list("start_thread runtime.goexit MAIN__", name);
}

/* Whether a crash handler raises its signal again, as in `kill < on_crash < <signal handler>`. */
static bool raises_in_handler(const LogTrace *trace, const LogThread *thread)
{
    int handled = thread->handled_signal;
    if (handled && !fatal_or_zero(handled))
        return false;
    LogThread handler = {{thread->frames.start, thread->frames.start}};
    while (handler.frames.end < thread->frames.end &&
           trace->frames.items[handler.frames.end].kind != ADDRESS_TRAMPOLINE)
        handler.frames.end++;
    return handler.frames.end < thread->frames.end &&
           calls(trace, &handler, "raise __GI_raise kill __GI_kill pthread_kill __pthread_kill");
}

static void settle_gdb_threads(LogTrace *trace)
{
    keep_longest_stacks(trace);
    /* gdb also gets a SIGTRAP when a program starts another. */
    if (trace->signal == SIGTRAP && trace->frames.count &&
        same_text(trace->frames.items[0].name, "_start"))
        trace->signal = 0;
    VEC_EACH (thread, &trace->threads) {
        if (trace->signal || thread->is_superseded)
            continue;
        if (aborts(trace, thread)) {
            trace->signal = SIGABRT;
        } else if (raises_in_handler(trace, thread)) {
            trace->signal = thread->handled_signal ?: SIGSEGV;
            trace->signal_is_assumed = !thread->handled_signal;
        }
        trace->crashed_thread = trace->signal ? thread->number : trace->crashed_thread;
    }
    VEC_EACH (thread, &trace->threads) {
        thread->crashed = trace->tid && thread->tid ? thread->tid == trace->tid
                                                    : thread->number == trace->crashed_thread;
        thread->is_cut |= !reaches_start(trace, thread);
    }
}

/* Python 3.14 lists the crashed thread twice: its Python frames, then its native ones. */
static void join_python_stacks(LogTrace *trace)
{
    LogThread *crashed = NULL;
    VEC_EACH (thread, &trace->threads) {
        if (thread->is_python) {
            thread->guests = thread->frames;
            thread->frames.end = thread->frames.start;
        } else if (crashed) {
            crashed->frames = thread->frames;
            thread->is_superseded = true;
        }
        crashed = crashed ?: thread->crashed ? thread : NULL;
    }
}

static void drop_empty_threads(LogTrace *trace)
{
    size_t kept = 0;
    VEC_EACH (thread, &trace->threads) {
        if (!thread->is_superseded &&
            (count_frames(trace, thread) || thread->guests.start < thread->guests.end))
            trace->threads.items[kept++] = *thread;
    }
    trace->threads.count = kept;
}

static bool put_crashed_first(LogTrace *trace)
{
    VEC_EACH (thread, &trace->threads) {
        if (thread->crashed) {
            LogThread *first = trace->threads.items;
            MOVE_TO(first, thread);
            first->tid = trace->tid = first->tid ?: trace->tid;
            first->name = first->name ?: trace->thread_name;
            return true;
        }
    }
    return false;
}

static void settle_threads(LogTrace *trace)
{
    if (trace->format == LOG_GDB) {
        settle_gdb_threads(trace);
    } else if (trace->format == LOG_PYTHON) {
        join_python_stacks(trace);
    } else {
        LogThread *first = trace->threads.items;
        first += first->is_superseded && trace->threads.count > 1;
        first->crashed = true;
    }
    drop_empty_threads(trace);
    /* Another thread's stack must not pass for that of the crash. */
    if (!put_crashed_first(trace) && trace->signal)
        trace->threads.count = trace->frames.count = 0;
}

/* A stack that has come from a core shows a crash, even without the line that names the signal. */
static void assume_signal(LogTrace *trace)
{
    bool is_abort = trace->threads.count && aborts(trace, trace->threads.items);
    trace->signal = is_abort ? SIGABRT : SIGSEGV;
    trace->signal_is_assumed = !is_abort;
}

Fate settle_fate(LogTrace *trace)
{
    bool has_threads = trace->threads.count;
    if (has_threads)
        settle_threads(trace);
    else if (trace->frames.count)
        VEC_ADD(&trace->threads, (LogThread){{0, trace->frames.count}, .crashed = true});
    if (trace->has_survived)
        return FATE_SURVIVED;
    switch (trace->format) {
    case LOG_SYSTEMD:
    case LOG_TOMBSTONE:
        if (!trace->signal && trace->threads.count &&
            (trace->has_heading || aborts(trace, trace->threads.items)))
            assume_signal(trace);
        if (!trace->signal && !trace->threads.count && trace->pid && trace->has_heading)
            assume_signal(trace);
        return trace->signal ? FATE_DIED : trace->threads.count ? FATE_STOPPED : FATE_SURVIVED;
    case LOG_GDB:
        if (!trace->signal)
            return trace->threads.count && trace->threads.items[0].frames.end >
                                               trace->threads.items[0].frames.start + 1
                       ? FATE_STOPPED
                       : FATE_SURVIVED;
        return has_threads ? FATE_DIED : FATE_SURVIVED;
    case LOG_RUST:
        return has_threads || trace->has_heading ? FATE_DIED : FATE_SURVIVED;
    case LOG_PYTHON:
    case LOG_GO:
        /* A document may quote the first line alone. */
        return trace->signal && has_threads ? FATE_DIED : FATE_SURVIVED;
    default:
        return trace->signal ? FATE_DIED : FATE_SURVIVED;
    }
}
