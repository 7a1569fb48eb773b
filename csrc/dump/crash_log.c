#include "dump/crash_log.h"

#include <inttypes.h>
#include <signal.h>

#include "base/bom.h"
#include "base/text.h"
#include "dump/crash_signs.h"
#include "log/scanner.h"

enum { SAME_CRASH_REACH = 64 << 10, KEPT_FRAMES_MAX = 1 << 21 };
/* The size of a stream shows only once it has been read, so it has to be refused sooner. */
enum { FILE_GIB_MAX = 64, STREAM_GIB_MAX = 8 };

typedef struct {
    Dump *dump;
    LogTrace *unkept; /* the latest crash, once the limits are reached */
    size_t kept_frames;
    bool any_frames, any_crash;
    CrashSigns signs;
    Error damage; /* to the log's compressed stream */
} Search;

/* glog, our handler and the kernel may each log the same crash. */
static bool is_same_crash(const LogTrace *a, const LogTrace *b)
{
    if (b->start > a->end + SAME_CRASH_REACH)
        return false;
    if (a->format == b->format) /* Abseil reports a CHECK, and then its abort */
        return a->format == LOG_GLOG && !a->from_signal_handler && b->from_signal_handler &&
               b->signal == SIGABRT && a->writer == b->writer;
    if (a->pid && b->pid)
        return a->pid == b->pid;
    if (b->format == LOG_KERNEL)
        return a->signal == b->signal && (!a->tid || a->tid == b->tid);
    return a->signal == b->signal && b->format == LOG_HANDLER;
}

static bool tells_more(const LogTrace *a, const LogTrace *b)
{
    return a->format == LOG_HANDLER || b->format == LOG_KERNEL;
}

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

static void consider(void *context, LogTrace *found)
{
    Search *search = context;
    Dump *dump = search->dump;
    CLEANUP(destroy_log_trace_at) LogTrace *trace = found;
    size_t own_frames = 0;
    VEC_EACH (frame, &trace->frames)
        own_frames += !frame->aside;
    search->any_frames |= own_frames > 0;
    LogTrace *previous = *latest_crash(search);
    if (!trace->signal) {
        /* A lot of other output among a crash's lines splits its trace in two. */
        bool is_rest = previous && previous->is_cut && previous->writer == trace->writer;
        dump->unread_crashes += trace->format == LOG_HANDLER && !is_rest;
        return;
    }
    if (!own_frames || trace->lacks_addresses) {
        search->any_crash = true;
        dump->unread_crashes +=
            trace->format == LOG_HANDLER && (!previous || !is_same_crash(previous, trace));
        return;
    }
    if (!previous || !is_same_crash(previous, trace)) {
        add_crash(search, TAKE(trace));
    } else if (tells_more(trace, previous)) {
        log_trace_destroy(previous);
        *latest_crash(search) = TAKE(trace);
    } else {
        previous->tid = previous->tid ?: trace->tid;
    }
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
                  "tells of a crash, but is cut or lacks the addresses of its frames; give the "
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
    Search search = {dump};
    /* JSON may turn out to be a result, which is then read again; Docker's logs never do. */
    const char *head = skip_bom((const char *)dump->input.head);
    dump->input.last_pass = *head != '{' || starts_with(head, "{\"log\":");
    CLEANUP(close_stream_at) Stream *stream = stream_open(&dump->input, error);
    CLEANUP(destroy_scanner_at) Scanner *scanner = scanner_create(consider, &search);
    if (!stream)
        return false;
    if (!scanner)
        return fail_memory(error);
    scanner->wants_last_words = true;
    bool scanned = scan(&search, scanner, stream, error);
    log_trace_destroy(search.unkept);
    if (!scanned)
        return false;
    if (scanner->other_version)
        return FAIL(error, ERROR_DAMAGED,
                    "has the crash handler's lines in version %" PRIu64
                    ", which this gdbext cannot read; update gdbext",
                    scanner->other_version);
    if (!dump->crashes.count) {
        *holds_result = crash_signs_show_result(&search.signs);
        explain_absence(&search, scanner, error);
        return false;
    }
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
