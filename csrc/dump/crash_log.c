#include "dump/crash_log.h"

#include <inttypes.h>
#include <signal.h>

#include "base/bom.h"
#include "base/text.h"
#include "dump/crash_signs.h"
#include "log/fate.h"
#include "log/rust_lines.h"
#include "log/same_crash.h"
#include "log/scanner.h"

enum { CRASHES_AT_ONCE = 16, KEPT_FRAMES_MAX = 1 << 21 };

/* The size of a stream shows only once it has been read, so it has to be refused sooner. */
enum { FILE_GIB_MAX = 64, STREAM_GIB_MAX = 8 };

typedef struct {
    Dump *dump;
    LogTrace *unkept;  /* the latest crash, once the limits are reached */
    LogTrace *stopped; /* the first stacks of a process that is not known to have died */
    LogTrace *panic;   /* the latest one of a Rust thread that did not end the process */
    bool awaits_stack; /* the latest crash had none, and counts as unread */
    size_t kept_frames;
    bool any_frames, any_crash;
    CrashSigns signs;
    Error damage; /* to the log's compressed stream */
} Search;

static LogTrace **latest_crash(Search *search)
{
    return search->unkept || !search->dump->crashes.count ? &search->unkept
                                                          : VEC_LAST(&search->dump->crashes);
}

static void add_crash(Search *search, LogTrace *trace)
{
    Dump *dump = search->dump;
    search->kept_frames += trace->frames.count;
    if (!search->unkept && dump->crashes.count < LOG_CRASHES_MAX &&
        search->kept_frames <= KEPT_FRAMES_MAX && VEC_PUSH(&dump->crashes, trace))
        return;
    dump->unread_crashes++;
    log_trace_destroy(search->unkept);
    search->unkept = trace;
}

/* Where the earlier account of the same crash is kept, or NULL. systemd needs time to write a core,
 * in which other processes may crash. So may another thread between two copies of a report. */
static LogTrace **find_same_crash(Search *search, const LogTrace *trace)
{
    LogTrace **latest = latest_crash(search);
    if (*latest && is_same_crash(*latest, trace))
        return latest;
    bool is_systemds = trace->format == LOG_SYSTEMD;
    size_t count = is_systemds || trace->list.report_key ? search->dump->crashes.count : 0;
    for (size_t i = count; i-- > count - min_u64(count, CRASHES_AT_ONCE);) {
        const LogTrace *earlier = search->dump->crashes.items[i];
        if (is_systemds ? is_same_crash(earlier, trace)
                        : earlier->list.report_key == trace->list.report_key)
            return &search->dump->crashes.items[i];
    }
    return NULL;
}

/* `join().unwrap()` would give all panics of a program's threads one id. So the thread's own panic
 * is kept, and takes its place. */
static void trace_back_panic(Search *search, LogTrace **trace, Fate fate)
{
    LogTrace *later = *trace, *first = search->panic;
    if (fate == FATE_SURVIVED && later->threads.count && !passes_on_panic(later)) {
        log_trace_destroy(first);
        search->panic = TAKE(*trace);
    } else if (fate == FATE_DIED && first && passes_on_panic(later) &&
               first->writer == later->writer && later->start <= first->end + SAME_CRASH_REACH) {
        complete_from(first, later);
        first->program = arena_strdup(&first->arena, later->program);
        log_trace_destroy(later);
        *trace = TAKE(search->panic);
    }
}

static void note_lost_stack(Search *search, const LogTrace *trace, bool is_known)
{
    /* Source code may have a sanitizer's words, but hardly with a pid. */
    search->any_crash |= trace->format != LOG_SANITIZER || trace->pid;
    bool is_runtimes = trace->format == LOG_RUST || trace->format == LOG_JVM;
    if (is_known || (search->awaits_stack && trace->format == LOG_JVM))
        return;
    search->dump->unread_crashes +=
        is_runtimes || trace->format == LOG_HANDLER || is_from_outside(trace);
    search->awaits_stack = is_runtimes;
}

/* Rust prints no stack for an overflow, nor the JVM in its summary. Another may then have it. */
static void note_stack(Search *search, const LogTrace *trace)
{
    bool is_retold = is_from_outside(trace) || is_caught_abort(trace) ||
                     trace->format == LOG_HANDLER || trace->format == LOG_JVM;
    search->dump->unread_crashes -= search->awaits_stack && is_retold;
    search->awaits_stack = false;
}

static void consider(void *context, LogTrace *found)
{
    Search *search = context;
    Dump *dump = search->dump;
    CLEANUP(destroy_log_trace_at) LogTrace *trace = found;
    Fate fate = settle_fate(trace);
    size_t own_frames = 0;
    VEC_EACH (frame, &trace->frames)
        own_frames += !frame->aside;
    search->any_frames |= own_frames > 0;
    if (fate == FATE_STOPPED && !search->stopped)
        search->stopped = TAKE(trace);
    if (fate != FATE_STOPPED && trace->format == LOG_RUST)
        trace_back_panic(search, &trace, fate);
    if (fate == FATE_STOPPED || !trace)
        return;
    if (fate == FATE_SURVIVED) {
        /* A lot of other output among a crash's lines splits its trace in two. */
        const LogTrace *previous = *latest_crash(search);
        bool is_rest = previous && previous->is_cut && previous->writer == trace->writer;
        dump->unread_crashes += trace->format == LOG_HANDLER && !is_rest;
        return;
    }
    LogTrace **same = find_same_crash(search, trace);
    if (!own_frames || !trace->threads.count) {
        note_lost_stack(search, trace, same);
    } else if (!same) {
        note_stack(search, trace);
        add_crash(search, TAKE(trace));
    } else if (tells_more(trace, *same)) {
        complete_from(trace, *same);
        log_trace_destroy(*same);
        *same = TAKE(trace);
    } else {
        complete_from(*same, trace);
    }
}

static int by_start(const void *a, const void *b)
{
    uint64_t first = (*(LogTrace *const *)a)->start, second = (*(LogTrace *const *)b)->start;
    return (first > second) - (first < second);
}

static void free_search(Search *search)
{
    log_trace_destroy(search->unkept);
    log_trace_destroy(search->stopped);
    log_trace_destroy(search->panic);
}

static bool check_size(const Input *input, const Stream *stream, Error *error)
{
    bool is_file = !input->is_pipe && !stream_is_compressed(stream);
    int limit = is_file ? FILE_GIB_MAX : STREAM_GIB_MAX;
    return (is_file ? input->size : stream_position(stream)) <= (uint64_t)limit << 30 ||
           FAIL(error, ERROR_DAMAGED,
                "is a log of over %d GiB, the limit%s; give the part with the crash, such as what "
                "`tail -c 100M` leaves",
                limit, is_file ? "" : " for a compressed or piped one");
}

static bool scan(Search *search, Scanner *scanner, Stream *stream, Error *error)
{
    Input *input = &search->dump->input;
    CrashSigns *signs = &search->signs;
    for (size_t got = 1; got;) {
        uint8_t *room = (uint8_t *)scanner_room(scanner, scanner->position + scanner->size);
        Error fault = {0};
        if (!stream_read(stream, room, SCANNER_PIECE, &got, &fault)) {
            /* What can be read of a damaged archive still counts. */
            *(fault.code == ERROR_DAMAGED ? &search->damage : error) = fault;
            if (fault.code != ERROR_DAMAGED)
                return false;
        }
        signs->in_log = search->dump->crashes.count > 0;
        crash_signs_add(signs, room, got);
        if (!signs->in_log) {
            if (crash_signs_show_dump(signs))
                return crash_signs_check(signs, error);
            if (!crash_signs_allow_log(signs))
                got = 0;
        }
        if (!check_size(input, stream, error))
            return false;
        scanner_advance(scanner, got);
        if (!progress_tick(input->progress, "Reading the log", 0, 0))
            return fail_cancelled(error);
    }
    return !scanner->failed || fail_memory(error);
}

/* Leaves `error` at "no dump" only if there certainly was no crash. */
static void explain_absence(const Search *search, const Scanner *scanner, Error *error)
{
    if (search->any_crash || scanner->saw_handler_crash)
        error_set(error, ERROR_DAMAGED,
                  "mentions a crash, but is truncated or has no frame addresses; give the "
                  "whole log, or the core");
    else if (search->damage.code)
        *error = search->damage;
    else if (crash_signs_check(&search->signs, error) && search->any_frames)
        error_set(error, ERROR_NOT_A_DUMP,
                  "has stack traces, but none of a crash; `gdbext symbolize` makes them readable");
}

bool crash_log_read(Dump *dump, bool *holds_result, Error *error)
{
    if (error->code != ERROR_NOT_A_DUMP)
        return false;
    CLEANUP(free_search) Search search = {dump};
    /* JSON may turn out to be a result, which is then read again; Docker's logs never do. */
    const char *head = skip_bom((const char *)dump->input.head);
    dump->input.last_pass = !dump->keeps_input && (*head != '{' || starts_with(head, "{\"log\":"));
    CLEANUP(close_stream_at) Stream *stream = stream_open(&dump->input, error);
    CLEANUP(destroy_scanner_at) Scanner *scanner = scanner_create(consider, &search);
    if (!stream)
        return false;
    if (!scanner)
        return fail_memory(error);
    scanner->wants_last_words = true;
    if (!scan(&search, scanner, stream, error))
        return false;
    if (scanner->other_version)
        return FAIL(error, ERROR_DAMAGED,
                    "has the crash handler's lines in version %" PRIu64
                    ", which this gdbext cannot read; update gdbext",
                    scanner->other_version);
    if (!dump->crashes.count) {
        *holds_result = crash_signs_show_result(&search.signs);
        explain_absence(&search, scanner, error);
        if (error->code != ERROR_NOT_A_DUMP || !search.stopped)
            return false;
        if (!VEC_PUSH(&dump->crashes, search.stopped))
            return fail_memory(error);
        search.stopped = NULL;
    }
    qsort(dump->crashes.items, dump->crashes.count, sizeof(LogTrace *), by_start);
    dump->log = dump->crashes.items[0];
    dump->lacks_stacks = dump->hides_crashes = true;
    dump->log_has_gap = search.damage.code || crash_signs_show_gap(&search.signs);
    *error = (Error){0};
    return true;
}

void crash_log_choose(Dump *dump, size_t index)
{
    dump->log = dump->crashes.items[dump->crash_index = index];
    dump->hides_crashes = false;
    dump->threads.count = dump->segments.count = dump->modules.count = dump->recent_segment = 0;
    dump->executable = NULL;
}
