#include "report/report.h"

#include "cause/block.h"
#include "cause/cause.h"
#include "cause/failed_allocation.h"
#include "cause/waits.h"
#include "fingerprint/fingerprint.h"
#include "fingerprint/site.h"
#include "languages/cpython/blame.h"
#include "languages/go/blame.h"
#include "languages/languages.h"
#include "model/stacks.h"
#include "report/completeness.h"
#include "report/describe.h"
#include "report/failures.h"
#include "report/frames.h"
#include "report/logged_frames.h"
#include "report/logged_process.h"
#include "report/logged_words.h"
#include "report/release.h"
#include "report/source.h"
#include "report/traced_calls.h"
#include "unwind/missing_callees.h"
#include "unwind/tail_calls.h"
#include "unwind/thread.h"
#include "unwind/unwinder.h"

static int by_tid(const void *a, const void *b)
{
    int first = ((const ThreadReport *)a)->tid, second = ((const ThreadReport *)b)->tid;
    return (first > second) - (first < second);
}

static bool list_threads(Analysis *analysis, Error *error)
{
    const Dump *dump = analysis->process.dump;
    size_t count = dump->threads.count;
    if (!VEC_RESERVE(&analysis->report.threads, count) || !VEC_RESERVE(&analysis->stacks, count))
        return fail_memory(error);
    ThreadReport *threads = analysis->report.threads.items;
    bool snapshot = is_snapshot(&analysis->process);
    for (size_t i = 0; i < count; i++) {
        analysis->stacks.items[i] = (Stack){0};
        threads[i] = (ThreadReport){dump->threads.items[i].tid, .thread = &dump->threads.items[i],
                                    .stack = &analysis->stacks.items[i]};
        if (snapshot && threads[i].thread->tid == dump->pid) {
            ThreadReport main_thread = threads[i];
            threads[i] = threads[0];
            threads[0] = main_thread;
        }
    }
    analysis->report.threads.count = analysis->stacks.count = count;
    qsort(threads + 1, count - 1, sizeof *threads, by_tid);
    return true;
}

static bool open_threads(Analysis *analysis, Dump *dump, Session *session, Progress *progress,
                         Error *error)
{
    *analysis = (Analysis){0};
    return dump->log ? open_logged(analysis, dump, session, progress, error)
                     : process_open(&analysis->process, dump, session, progress, error) &&
                           list_threads(analysis, error);
}

static bool unwind_threads(Analysis *analysis, Unwinder *unwinder, Error *error)
{
    const Dump *dump = analysis->process.dump;
    for (size_t i = 0; i < analysis->stacks.count && !dump->lacks_stacks; i++) {
        if (!unwind_thread(unwinder, &dump->threads.items[i], &analysis->stacks.items[i], error))
            return false;
    }
    return true;
}

static bool find_frames(Analysis *analysis, const Noise *noise, Error *error)
{
    Process *process = &analysis->process;
    CLEANUP(unwinder_free) Unwinder unwinder = unwinder_for(process);
    if (!languages_detect(analysis, &unwinder, error) ||
        !unwind_threads(analysis, &unwinder, error) || !mend_stacks(analysis, error) ||
        !resolve_stacks(process, analysis->stacks.items, analysis->stacks.count, error) ||
        (analysis->task_stacks.count &&
         !resolve_stacks(process, analysis->task_stacks.items, analysis->task_stacks.count, error)))
        return false;
    VEC_EACH (stack, &analysis->stacks) {
        if (!restore_tail_callers(&unwinder, stack, error))
            return false;
        name_missing_callees(&unwinder, stack, &analysis->report.arena);
    }
    return (list_modules(analysis) || fail_memory(error)) && expand_stacks(analysis, noise, error);
}

static bool merge_languages(Analysis *analysis, Error *error)
{
    VEC_EACH (thread, &analysis->report.threads) {
        const Frames *guests = &analysis->guests.items[thread->stack - analysis->stacks.items];
        if (guests->count && !merge_guests(&thread->frames, guests))
            return fail_memory(error);
    }
    return true;
}

static void blame_tasks(Analysis *analysis)
{
    Kind kind = analysis->cause.kind;
    Report *report = &analysis->report;
    if (!is_hang(kind) || analysis->deadlock.count || report->crash.system_call)
        return;
    size_t deciding = analysis->deciding.items[0];
    if (!deciding)
        blame_goroutines(&report->tasks, kind == KIND_DEADLOCK);
    blame_asyncio_tasks(&report->tasks, report->threads.items[deciding].tid);
}

static bool find_fingerprint(Analysis *analysis, const Noise *noise, Error *error)
{
    const Dump *dump = analysis->process.dump;
    AUTO_VEC VEC(Frames) stacks = {0};
    AUTO_VEC VEC(Wait) waits = {0};
    blame_tasks(analysis);
    bool goes_by_goroutines = false;
    VEC_EACH (task, &analysis->report.tasks) {
        goes_by_goroutines |= task->blamed && task->language == LANGUAGE_GO;
        if (task->blamed && !VEC_PUSH(&stacks, task->frames))
            return fail_memory(error);
    }
    VEC_EACH (index, &analysis->deciding) {
        const ThreadReport *thread = &analysis->report.threads.items[*index];
        if (!goes_by_goroutines &&
            (!VEC_PUSH(&stacks, thread->frames) || !VEC_PUSH(&waits, thread->waits_for)))
            return fail_memory(error);
    }
    Evidence evidence = {analysis->cause.kind,
                         analysis->cause.message,
                         dump->executable && dump->executable->path ? dump->executable->name : NULL,
                         stacks.items,
                         stacks.count,
                         &analysis->report.modules,
                         noise,
                         .waits = waits.items,
                         .wait_count = waits.count};
    return fingerprint_compute(&evidence, &analysis->report.arena, &analysis->report.fingerprint) ||
           fail_memory(error);
}

bool analyse(Analysis *analysis, Dump *dump, Session *session, const ReportOptions *options,
             Progress *progress, Error *error)
{
    const Noise *noise = &options->noise;
    if (!open_threads(analysis, dump, session, progress, error) ||
        !find_frames(analysis, noise, error) || !find_last_calls(analysis, error) ||
        !languages_read(analysis, options->with_variables, error))
        return false;
    give_guests_roles(analysis, noise);
    if (dump->log)
        add_logged_names(analysis, noise);
    bool is_corrupt = dump_is_corrupt(dump);
    if (!is_corrupt)
        find_waits(analysis);
    find_cause(analysis);
    languages_explain(analysis);
    if (!is_corrupt)
        find_block(analysis);
    analysis->report.crash.requested = find_requested_size(analysis);
    if (!choose_deciding_threads(analysis))
        return fail_memory(error);
    judge_completeness(analysis);
    if (dump->log)
        amend_from_log(analysis);
    if (!fault_explains_losses(dump))
        languages_judge(analysis);
    if (!expand_block_history(analysis, noise, error) || !merge_languages(analysis, error) ||
        !find_fingerprint(analysis, noise, error))
        return false;
    judge_failures(analysis);
    return !progress->cancelled || fail_cancelled(error);
}

static void gather_files(Analysis *analysis)
{
    CLEANUP(map_free) Map seen = {0};
    process_settle_all(&analysis->process);
    VEC_EACH (stack, &analysis->stacks) {
        VEC_EACH (frame, &stack->frames) {
            if (map_add_new(&seen, frame->pc))
                process_find_split_unit(&analysis->process, frame_address(frame));
        }
    }
}

/* The stacks say which units of a split build are needed. */
static bool find_only_stacks(Analysis *analysis, Dump *dump, Session *session, Progress *progress,
                             Error *error)
{
    if (!open_threads(analysis, dump, session, progress, error))
        return false;
    CLEANUP(unwinder_free) Unwinder unwinder = unwinder_for(&analysis->process);
    return languages_detect(analysis, &unwinder, error) &&
           unwind_threads(analysis, &unwinder, error) &&
           (list_modules(analysis) || fail_memory(error));
}

static char *read_source_of(void *context, const Frame *frame)
{
    Analysis *analysis = context;
    const Dump *dump = analysis->process.dump;
    const Session *session = analysis->process.session;
    if (dump->log && !session->options.only_stored_sources &&
        !module_of(&analysis->report.modules, frame)->files.debug)
        return read_logged_source(frame, &dump->input.modified);
    return read_local_source(&analysis->report, frame, session);
}

bool report_make(Analysis *analysis, Dump *dump, Session *session, const ReportOptions *options,
                 Progress *progress, Error *error)
{
    bool all_modules = options->all_modules || options->only_modules;
    session_use(session);
    session->options.downloads.wants_whole_files = all_modules;
    if (options->only_modules ? !find_only_stacks(analysis, dump, session, progress, error)
                              : !analyse(analysis, dump, session, options, progress, error))
        return false;
    if (all_modules)
        gather_files(analysis);
    if (!describe_modules(analysis, all_modules) ||
        (!options->only_modules &&
         (!describe_process(analysis, options->with_environment) ||
          !site_compute(&analysis->report, &(SourceReader){read_source_of, analysis}))))
        return fail_memory(error);
    if (!options->only_modules)
        find_release(analysis);
    if (dump->log)
        finish_logged(analysis);
    return !progress->cancelled || fail_cancelled(error);
}

void analysis_free(Analysis *analysis)
{
    languages_release(analysis);
    VEC_EACH (stack, &analysis->stacks)
        stack_free(stack);
    VEC_FREE(&analysis->stacks);
    VEC_EACH (stack, &analysis->task_stacks)
        stack_free(stack);
    VEC_FREE(&analysis->task_stacks);
    VEC_EACH (frames, &analysis->task_frames)
        VEC_FREE(frames);
    VEC_FREE(&analysis->task_frames);
    stack_free(&analysis->allocating);
    stack_free(&analysis->freeing);
    VEC_FREE(&analysis->deadlock);
    VEC_FREE(&analysis->deciding);
    rings_close(&analysis->rings);
    trace_free(&analysis->last_calls);
    process_close(&analysis->process);
    report_free(&analysis->report);
}
