#include "log/scanner.h"

#include "log/backtrace_lines.h"
#include "log/glog_frames.h"
#include "log/glog_lines.h"
#include "log/handler_lines.h"
#include "log/kernel_lines.h"
#include "log/last_words.h"
#include "log/marks.h"
#include "log/markup_lines.h"
#include "log/sanitizer_lines.h"

enum { WINDOW = LAST_WORDS_REACH + SCANNER_KEPT_MAX + SCANNER_PIECE, OWN_BYTES_MAX = 4 << 20 };

/* How many other lines may stand between two of a trace's. Without a header, only a gap shows
 * where a trace ends. */
static const unsigned GAP_MAX[] = {
    [LOG_HANDLER] = 1000, [LOG_GLOG] = 32,   [LOG_BACKTRACE] = 0,
    [LOG_SANITIZER] = 32, [LOG_MARKUP] = 32, [LOG_KERNEL] = 2,
};

Scanner *scanner_create(void (*found)(void *context, LogTrace *trace), void *context)
{
    AUTO_FREE Scanner *scanner = allocated(calloc(1, sizeof *scanner));
    if (!scanner || !(scanner->bytes = allocated(malloc(WINDOW))))
        return NULL;
    scanner->found = found;
    scanner->context = context;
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
    free(scanner->bytes);
    free(scanner);
}

void scanner_settle(Scanner *scanner)
{
    VEC_EACH (trace, &scanner->open)
        settle_glog_frames(*trace);
}

static void read_line(Scanner *scanner, const char *raw, size_t size)
{
    line_clean(&scanner->line, raw, size <= LOG_LINE_MAX ? size : 0);
    const char *text = scanner->line.text;
    if (size <= LOG_LINE_MAX && (!*text || strstr(text, INLINED_MARK)))
        return;
    VEC_EACH (trace, &scanner->open)
        (*trace)->lines_since++;
    (void)(read_handler_line(scanner) || read_glog_line(scanner) || read_markup_line(scanner) ||
           read_sanitizer_line(scanner) || read_kernel_line(scanner) ||
           read_backtrace_line(scanner));
    for (size_t i = scanner->open.count; i-- > 0;) {
        LogTrace *trace = scanner->open.items[i];
        if (trace->lines_since > GAP_MAX[trace->format] || trace->own_bytes > OWN_BYTES_MAX)
            end_trace(scanner, trace);
    }
}

static void read_lines(Scanner *scanner, const char *at, const char *end)
{
    while (at < end) {
        if (!scanner->open.count) {
            const char *mark = find_mark(at, end);
            if (mark == end)
                return;
            at = line_start(at, mark);
        }
        const char *next = line_after(at, end);
        read_line(scanner, at, (size_t)(next - at));
        at = next;
    }
}

char *scanner_room(Scanner *scanner, uint64_t needed)
{
    size_t kept_from = min_u64(needed - scanner->position,
                               scanner->scanned - min_u64(scanner->scanned, LAST_WORDS_REACH));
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
    scanner->in_long_line |= end - at > LOG_LINE_MAX;
    if (scanner->in_long_line && at < end)
        at = end - (end[-1] == '\r');
    scanner->scanned = (size_t)(at - scanner->bytes);
    while (!size && scanner->open.count)
        end_trace(scanner, scanner->open.items[0]);
}
