#include "log/scanner.h"

#include "base/bom.h"
#include "base/text.h"
#include "log/formats.h"
#include "log/marks.h"

enum {
    HISTORY = 8 << 10, /* kept for a crash's last words */
    WINDOW = HISTORY + SCANNER_KEPT_MAX + SCANNER_PIECE,
    OPEN_MAX = 64,
    FRAMES_MAX = 1024,
    OWN_BYTES_MAX = 4 << 20,
};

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

static uint64_t line_position(const Scanner *scanner)
{
    return scanner->position + (uint64_t)(scanner->line.raw - scanner->bytes);
}

void end_trace(Scanner *scanner, LogTrace *trace)
{
    size_t kept = 0;
    VEC_EACH (other, &scanner->open) {
        if (*other != trace)
            scanner->open.items[kept++] = *other;
    }
    scanner->open.count = kept;
    settle_glog_frames(trace);
    scanner->found(scanner->context, trace);
}

void scanner_settle(Scanner *scanner)
{
    VEC_EACH (trace, &scanner->open)
        settle_glog_frames(*trace);
}

LogTrace *trace_of(Scanner *scanner, LogFormat format, uint64_t writer)
{
    VEC_EACH (open, &scanner->open) {
        LogTrace *trace = *open;
        if (trace->format == format && trace->writer == writer) {
            trace->own_bytes += trace->lines_since ? scanner->line.raw_size : 0;
            trace->lines_since = 0;
            trace->end = line_position(scanner) + scanner->line.raw_size;
            return trace;
        }
    }
    return NULL;
}

LogTrace *begin_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body)
{
    VEC_EACH (open, &scanner->open) {
        if ((*open)->format == format && (*open)->writer == writer) {
            end_trace(scanner, *open);
            break;
        }
    }
    if (scanner->open.count == OPEN_MAX)
        end_trace(scanner, scanner->open.items[0]);
    LogTrace *trace = allocated(calloc(1, sizeof *trace));
    if (!trace || !VEC_PUSH(&scanner->open, trace)) {
        free(trace);
        scanner->failed = true;
        return NULL;
    }
    *trace = (LogTrace){.format = format, .writer = writer, .start = line_position(scanner)};
    trace->end = trace->start + scanner->line.raw_size;
    size_t before = min_u64((size_t)(scanner->line.raw - scanner->bytes), HISTORY);
    if (scanner->wants_last_words && format != LOG_HANDLER && format != LOG_KERNEL)
        read_last_words(trace, scanner->line.raw - before, before,
                        (size_t)(body - scanner->line.text));
    return trace;
}

LogTrace *continue_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body)
{
    LogTrace *trace = trace_of(scanner, format, writer);
    return trace && trace->frames.count < FRAMES_MAX ? trace
                                                     : begin_trace(scanner, format, writer, body);
}

LogFrame *add_frame(Scanner *scanner, LogTrace *trace, const char *body)
{
    const Line *line = &scanner->line;
    if (!trace)
        return NULL;
    const char *prefix = skip_bom(line->text);
    LineEnd text = {
        .end = line->answered ? 0 : line_position(scanner) + line->text_end,
        .prefix = arena_strndup(&trace->arena, prefix, body > prefix ? (size_t)(body - prefix) : 0),
        .tail = arena_strndup(&trace->arena, line->raw + line->text_end,
                              line->raw_size - line->text_end),
        .in_json = line->in_json,
    };
    if (text.prefix && text.tail && VEC_PUSH(&trace->frames, (LogFrame){.text = text}))
        return VEC_LAST(&trace->frames);
    scanner->failed = true;
    return NULL;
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
    size_t kept_from =
        min_u64(needed - scanner->position, scanner->scanned - min_u64(scanner->scanned, HISTORY));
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
