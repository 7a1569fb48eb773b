#include "dump/crash_log.h"

#include <signal.h>

#include "log/scanner.h"

enum { SAME_CRASH_REACH = 64 << 10 };
/* The size of a stream shows only once it has been read, so it has to be refused sooner. */
enum { FILE_GIB_MAX = 64, STREAM_GIB_MAX = 8 };

typedef struct {
    Dump *dump;
    LogTrace *latest; /* of a further crash */
    bool any_frames;
} Search;

static bool is_text(const uint8_t *bytes, size_t size)
{
    /* A log that was truncated while open can start with zeros. */
    size_t start = 0, odd = 0;
    while (start < size && !bytes[start])
        start++;
    size = min_u64(size, start + INPUT_HEAD);
    for (size_t i = start; i < size; i++)
        odd += bytes[i] < '\a' || (bytes[i] > '\r' && bytes[i] < '\x1b');
    return odd * 16 < size - start;
}

/* A library, our handler and the kernel may each tell of one crash. */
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

static void consider(void *context, LogTrace *found)
{
    Search *search = context;
    Dump *dump = search->dump;
    CLEANUP(destroy_log_trace_at) LogTrace *trace = found;
    size_t own_frames = 0;
    VEC_EACH (frame, &trace->frames)
        own_frames += !frame->aside;
    search->any_frames |= own_frames > 0;
    if (!trace->signal || !own_frames || trace->lacks_addresses)
        return;
    LogTrace *previous = search->latest ?: dump->log;
    if (previous && !is_same_crash(previous, trace)) {
        dump->later_crashes++;
    } else if (previous && !tells_more(trace, previous)) {
        previous->tid = previous->tid ?: trace->tid;
        return;
    }
    LogTrace **kept = dump->later_crashes ? &search->latest : &dump->log;
    log_trace_destroy(*kept);
    *kept = TAKE(trace);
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
    for (size_t got = 1; got;) {
        uint8_t *room = (uint8_t *)scanner_room(scanner, scanner->position + scanner->size);
        bool is_first = !stream_position(stream);
        Error fault = {0};
        /* What can be read of a damaged archive still counts. */
        if (!stream_read(stream, room, SCANNER_PIECE, &got, &fault) &&
            fault.code != ERROR_DAMAGED) {
            *error = fault;
            return false;
        }
        if (is_first && starts_like_utf16(room, got))
            return FAIL(error, ERROR_NOT_A_DUMP,
                        "is UTF-16 text; convert it with `iconv -f utf-16`");
        if (is_first && !is_text(room, got))
            return false;
        if (!check_size(input, stream, error))
            return false;
        scanner_advance(scanner, got);
        if (!progress_tick(input->progress, "Reading the log", 0, 0))
            return fail_cancelled(error);
    }
    return !scanner->failed || fail_memory(error);
}

bool crash_log_read(Dump *dump, Error *error)
{
    if (error->code != ERROR_NOT_A_DUMP)
        return false;
    Search search = {dump};
    dump->input.last_pass = true;
    CLEANUP(close_stream_at) Stream *stream = stream_open(&dump->input, error);
    CLEANUP(destroy_scanner_at) Scanner *scanner = scanner_create(consider, &search);
    if (!stream || !scanner)
        return fail_memory(error);
    scanner->wants_last_words = true;
    bool scanned = scan(&search, scanner, stream, error);
    log_trace_destroy(search.latest);
    if (scanned && !dump->log && search.any_frames)
        return FAIL(
            error, ERROR_NOT_A_DUMP,
            "has stack traces, but none of a crash; `gdbext symbolize` makes them readable");
    if (!scanned || !dump->log)
        return false;
    *error = (Error){0};
    return true;
}
