#include "log/scanner.h"

#include "log/backtrace_lines.h"
#include "log/glog_frames.h"
#include "log/glog_lines.h"
#include "log/go_lines.h"
#include "log/handler_lines.h"
#include "log/kernel_lines.h"
#include "log/last_words.h"
#include "log/listed_frames.h"
#include "log/marks.h"
#include "log/markup_lines.h"
#include "log/sanitizer_lines.h"
#include "log/threaded_lines.h"

enum {
    LOOK_BACK = 8 * LAST_WORDS_REACH, /* a JSON record is many times the size of its line */
    WINDOW = LOOK_BACK + SCANNER_KEPT_MAX + SCANNER_PIECE,
    OWN_BYTES_MAX = 4 << 20,
    OWN_BYTES_WITH_THREADS_MAX = 64 << 20,
};

/* How many other lines may stand between two of a trace's. Without a header, only a gap shows
 * where a trace ends. */
static const unsigned GAP_MAX[] = {
    [LOG_HANDLER] = 1000,   [LOG_GLOG] = 32,  [LOG_BACKTRACE] = 32, [LOG_SANITIZER] = 32,
    [LOG_MARKUP] = 32,      [LOG_KERNEL] = 2, [LOG_GDB] = 500,      [LOG_SYSTEMD] = 8,
    [LOG_TOMBSTONE] = 5000, [LOG_JVM] = 2000, [LOG_PYTHON] = 16,    [LOG_RUST] = 12,
    [LOG_GO] = 8,
};

static void read_inner_line(void *context, const InnerLine *inner);

Scanner *scanner_create(void (*found)(void *context, LogTrace *trace), void *context)
{
    AUTO_FREE Scanner *scanner = allocated(calloc(1, sizeof *scanner));
    if (!scanner || !(scanner->bytes = allocated(malloc(WINDOW))))
        return NULL;
    scanner->found = found;
    scanner->context = context;
    scanner->unwrapper = (Unwrapper){read_inner_line, scanner, LAST_WORDS_REACH};
    return TAKE(scanner);
}

void scanner_destroy(Scanner *scanner)
{
    if (!scanner)
        return;
    VEC_EACH (trace, &scanner->open)
        log_trace_destroy(*trace);
    VEC_FREE(&scanner->open);
    markup_layout_free(&scanner->markup);
    unwrapper_free(&scanner->unwrapper);
    free(scanner->bytes);
    free(scanner);
}

void scanner_settle(Scanner *scanner)
{
    VEC_EACH (trace, &scanner->open) {
        settle_glog_frames(*trace);
        settle_listed_frames(*trace);
    }
}

/* Of a line that is too long to read, only a Go panic's start matters. */
static void clean_line(Scanner *scanner, const char *raw, size_t size, uint64_t start)
{
    line_clean(&scanner->line, raw, min_u64(size, LOG_LINE_MAX));
    if (scanner->wants_last_words)
        note_go_panic(scanner, start);
    if (size > LOG_LINE_MAX)
        line_clean(&scanner->line, raw, 0);
}

static void read_line(Scanner *scanner, const char *raw, size_t size)
{
    clean_line(scanner, raw, size, scanner->source.start);
    const char *text = scanner->line.text;
    if (size <= LOG_LINE_MAX && (!*text || strstr(text, INLINED_MARK)))
        return;
    VEC_EACH (trace, &scanner->open)
        (*trace)->lines_since++;
    (void)(read_handler_line(scanner) || read_glog_line(scanner) || read_markup_line(scanner) ||
           read_threaded_line(scanner) || read_backtrace_line(scanner) ||
           read_sanitizer_line(scanner) || read_kernel_line(scanner));
    for (size_t i = scanner->open.count; i-- > 0;) {
        LogTrace *trace = scanner->open.items[i];
        bool is_full =
            trace->own_bytes > (trace->threads.count ? OWN_BYTES_WITH_THREADS_MAX : OWN_BYTES_MAX);
        if (is_full && trace->threads.count)
            VEC_LAST(&trace->threads)->is_cut = true;
        if (trace->lines_since > GAP_MAX[trace->format] || is_full)
            end_trace(scanner, trace);
    }
}

static uint64_t position_of(const Scanner *scanner, const char *at)
{
    return scanner->position + (uint64_t)(at - scanner->bytes);
}

static void read_inner_line(void *context, const InnerLine *inner)
{
    Scanner *scanner = context;
    const char *end = inner->text + inner->size;
    if (!scanner->open.count && find_mark(inner->text, end, scanner->wants_last_words) == end)
        return;
    uint64_t text_end = inner->end ? position_of(scanner, inner->end) : 0;
    uint64_t start = inner->start ? position_of(scanner, inner->start) : scanner->unwrapped_to;
    scanner->source = (LineSource){start,          max_u64(text_end, start), text_end,
                                   inner->history, inner->header_size,       inner->wrapping};
    read_line(scanner, inner->text, inner->size);
}

/* Records without a mark were skipped, but they may hold the reason for a crash. */
static void unwrap_skipped(Scanner *scanner, const char *record)
{
    uint64_t gap = position_of(scanner, record) - scanner->unwrapped_to;
    size_t reach = min_u64((size_t)(record - scanner->bytes), LOOK_BACK);
    const char *at = gap <= reach ? record - gap : line_after(record - reach, record);
    scanner->unwrapper.is_quiet = true;
    for (const char *next; at < record; at = next) {
        next = line_after(at, record);
        unwrap(&scanner->unwrapper, at, (size_t)(next - at));
    }
    scanner->unwrapper.is_quiet = false;
}

static void read_record(Scanner *scanner, const char *record, size_t size)
{
    uint64_t start = position_of(scanner, record);
    bool wrapped = size <= RECORD_MAX && is_wrapped(&scanner->unwrapper, record, size);
    bool follows_wrapped = scanner->wants_last_words && scanner->wrapped_to &&
                           start - scanner->wrapped_to < LAST_WORDS_REACH;
    if (!wrapped && !follows_wrapped) {
        uint64_t text_end = position_of(scanner, before_line_break(record, record + size));
        scanner->source = (LineSource){start, start + size, text_end, scanner->bytes};
        read_line(scanner, record, size);
        return;
    }
    if (scanner->wants_last_words)
        unwrap_skipped(scanner, record);
    scanner->unwrapped_to = start;
    unwrap(&scanner->unwrapper, record, size);
    scanner->unwrapped_to += size;
    scanner->wrapped_to = wrapped ? start + size : scanner->wrapped_to;
}

static void read_lines(Scanner *scanner, const char *at, const char *end)
{
    while (at < end) {
        if (!scanner->open.count && !has_partial_line(&scanner->unwrapper)) {
            const char *mark = find_mark(at, end, scanner->wants_last_words);
            if (mark == end)
                return;
            at = line_start(at, mark);
        }
        const char *next = line_after(at, end);
        read_record(scanner, at, (size_t)(next - at));
        at = next;
    }
}

char *scanner_room(Scanner *scanner, uint64_t needed)
{
    size_t reach = scanner->wants_last_words ? LOOK_BACK : LAST_WORDS_REACH;
    size_t kept_from =
        min_u64(needed - scanner->position, scanner->scanned - min_u64(scanner->scanned, reach));
    memmove(scanner->bytes, scanner->bytes + kept_from, scanner->size - kept_from);
    scanner->position += kept_from;
    scanner->size -= kept_from;
    scanner->scanned -= kept_from;
    return scanner->bytes + scanner->size;
}

/* What follows `fresh` is new. A final CR ends no line yet, as an LF may follow it. */
static const char *end_of_whole_lines(const char *at, const char *fresh, const char *end)
{
    while (end > at && end[-1] == '\r')
        end--;
    const char *from = fresh > at ? fresh - 1 : at;
    const char *found = from < end ? line_start(from, end) : from;
    return found > from ? found : at;
}

void scanner_advance(Scanner *scanner, size_t size)
{
    const char *fresh = scanner->bytes + scanner->size, *end = fresh + size;
    const char *at = scanner->bytes + scanner->scanned;
    const char *complete = size ? end_of_whole_lines(at, fresh, end) : end;
    scanner->size += size;
    if (complete > at) {
        if (scanner->in_long_line)
            at = line_after(at, complete);
        scanner->in_long_line = false;
        read_lines(scanner, at, complete);
        at = complete;
    }
    if (!scanner->in_long_line && end - at > RECORD_MAX) {
        clean_line(scanner, at, (size_t)(end - at), position_of(scanner, at));
        scanner->in_long_line = true;
    }
    if (scanner->in_long_line && at < end)
        at = end - (end[-1] == '\r');
    scanner->scanned = (size_t)(at - scanner->bytes);
    if (!size)
        unwrap_rest(&scanner->unwrapper);
    scanner->failed |= scanner->unwrapper.failed;
    while (!size && scanner->open.count)
        end_trace(scanner, scanner->open.items[0]);
}
