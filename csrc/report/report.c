#include "report/report.h"

#include "cause/cause.h"
#include "report/completeness.h"
#include "report/failures.h"
#include "report/frames.h"
#include "cause/waits.h"
#include "report/logged.h"
#include "report/python_threads.h"
#include "report/traced_calls.h"
#include "unwind/unwinder.h"

void report_warn(Report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *warning = arena_vprintf(&report->arena, format, arguments);
    va_end(arguments);
    if (warning)
        VEC_ADD(&report->warnings, warning);
}

static int by_tid(const void *a, const void *b)
{
    int first = ((const ThreadReport *)a)->thread->tid,
        second = ((const ThreadReport *)b)->thread->tid;
    return (first > second) - (first < second);
}

static bool list_threads(Report *report, Error *error)
{
    const Dump *dump = report->process.dump;
    size_t count = dump->threads.count;
    if (!VEC_RESERVE(&report->threads, count) || !VEC_RESERVE(&report->stacks, count))
        return fail_memory(error);
    ThreadReport *threads = report->threads.items;
    bool snapshot = is_snapshot(&report->process);
    for (size_t i = 0; i < count; i++) {
        report->stacks.items[i] = (Stack){0};
        threads[i] = (ThreadReport){&dump->threads.items[i], &report->stacks.items[i]};
        if (snapshot && threads[i].thread->tid == dump->pid) {
            ThreadReport main_thread = threads[i];
            threads[i] = threads[0];
            threads[0] = main_thread;
        }
    }
    report->threads.count = report->stacks.count = count;
    qsort(threads + 1, count - 1, sizeof *threads, by_tid);
    return true;
}

static bool open_threads(Report *report, Dump *dump, Session *session, Progress *progress,
                         Error *error)
{
    *report = (Report){0};
    return dump->log ? open_logged(report, dump, session, progress, error)
                     : process_open(&report->process, dump, session, progress, error) &&
                           list_threads(report, error);
}

static bool unwind_threads(Report *report, Unwinder *unwinder, Error *error)
{
    const Dump *dump = report->process.dump;
    for (size_t i = 0; i < report->stacks.count && !dump->log; i++) {
        if (!unwind_thread(unwinder, &dump->threads.items[i], &report->stacks.items[i], error))
            return false;
    }
    return true;
}

static bool find_frames(Report *report, const Noise *noise, Error *error)
{
    Process *process = &report->process;
    CLEANUP(unwinder_free) Unwinder unwinder = unwinder_for(process);
    if (!unwind_threads(report, &unwinder, error) || !mend_stacks(report, error) ||
        !resolve_stacks(process, report->stacks.items, report->stacks.count, error))
        return false;
    VEC_EACH (stack, &report->stacks) {
        if (!restore_tail_callers(&unwinder, stack, error))
            return false;
        name_missing_callees(&unwinder, stack, &report->arena);
    }
    CLEANUP(map_free) Map known_roles = {0};
    VEC_EACH (thread, &report->threads) {
        if (!expand_stack(process, thread->stack, noise, &known_roles, &thread->frames, error))
            return false;
    }
    return true;
}

static bool find_fingerprint(Report *report, const Noise *noise, Error *error)
{
    const Dump *dump = report->process.dump;
    AUTO_VEC VEC(Frames) stacks = {0};
    bool deadlocked = report->cause.kind == KIND_DEADLOCK;
    for (size_t i = 0; i < (deadlocked ? report->deadlock.count : 1); i++) {
        if (!VEC_PUSH(&stacks,
                      report->threads.items[deadlocked ? report->deadlock.items[i] : 0].frames))
            return fail_memory(error);
    }
    Evidence evidence = {report->cause.kind,
                         report->cause.message,
                         dump->executable && dump->executable->path ? dump->executable->name : NULL,
                         stacks.items,
                         stacks.count,
                         noise};
    return fingerprint_compute(&evidence, &report->arena, &report->fingerprint) ||
           fail_memory(error);
}

bool report_build(Report *report, Dump *dump, Session *session, const Noise *noise,
                  Progress *progress, Error *error)
{
    if (!open_threads(report, dump, session, progress, error) ||
        !find_frames(report, noise, error) || !find_last_calls(report, error) ||
        !find_python(report, error))
        return false;
    if (dump->log)
        add_logged_names(report, noise);
    find_lock_waits(report);
    find_deadlock(report);
    find_cause(report);
    judge_completeness(report);
    if (dump->log)
        amend_from_log(report);
    judge_python(report);
    bool found = merge_python_frames(report, error) && find_fingerprint(report, noise, error);
    unmerge_python_frames(report);
    judge_failures(report);
    return found && (!progress->cancelled || fail_cancelled(error));
}

void report_gather_files(Report *report)
{
    CLEANUP(map_free) Map seen = {0};
    process_settle_all(&report->process);
    VEC_EACH (stack, &report->stacks) {
        VEC_EACH (frame, &stack->frames) {
            if (!map_get(&seen, frame->pc) && map_put(&seen, frame->pc, frame))
                process_find_split_unit(&report->process, frame_address(frame));
        }
    }
}

bool report_only_files(Report *report, Dump *dump, Session *session, Progress *progress,
                       Error *error)
{
    if (!open_threads(report, dump, session, progress, error))
        return false;
    /* The stacks say which units of a split build are needed. */
    CLEANUP(unwinder_free) Unwinder unwinder = unwinder_for(&report->process);
    if (!unwind_threads(report, &unwinder, error))
        return false;
    report_gather_files(report);
    return !progress->cancelled || fail_cancelled(error);
}

void report_free(Report *report)
{
    VEC_EACH (thread, &report->threads)
        VEC_FREE(&thread->frames);
    VEC_EACH (stack, &report->stacks)
        stack_free(stack);
    VEC_FREE(&report->threads);
    VEC_FREE(&report->stacks);
    VEC_FREE(&report->deadlock);
    VEC_FREE(&report->warnings);
    VEC_FREE(&report->failures);
    VEC_FREE(&report->fingerprint.inputs);
    rings_close(&report->rings);
    trace_free(&report->last_calls);
    python_free(&report->python);
    process_close(&report->process);
    arena_free(&report->arena);
}
