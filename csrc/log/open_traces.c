#include "log/open_traces.h"

#include "base/bom.h"
#include "log/glog_frames.h"
#include "log/last_words.h"
#include "log/listed_frames.h"

enum { OPEN_MAX = 64, FRAMES_MAX = 1024 };

void markup_layout_free(MarkupLayout *layout)
{
    VEC_FREE(&layout->modules);
    VEC_FREE(&layout->mappings);
    arena_free(&layout->arena);
}

EarlierLines lines_before(const Scanner *scanner)
{
    return earlier_lines(scanner->source.history, scanner->line.raw);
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
    settle_listed_frames(trace);
    scanner->found(scanner->context, trace);
}

LogTrace *open_trace(const Scanner *scanner, LogFormat format, uint64_t writer)
{
    VEC_EACH (open, &scanner->open) {
        if ((*open)->format == format && (*open)->writer == writer)
            return *open;
    }
    return NULL;
}

LogTrace *trace_of(Scanner *scanner, LogFormat format, uint64_t writer)
{
    LogTrace *trace = open_trace(scanner, format, writer);
    if (trace) {
        trace->own_bytes += trace->lines_since ? scanner->line.raw_size : 0;
        trace->lines_since = 0;
        trace->end = scanner->source.end;
    }
    return trace;
}

LogTrace *begin_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body)
{
    LogTrace *earlier = open_trace(scanner, format, writer);
    if (earlier)
        end_trace(scanner, earlier);
    if (scanner->open.count == OPEN_MAX)
        end_trace(scanner, scanner->open.items[0]);
    LogTrace *trace = allocated(calloc(1, sizeof *trace));
    if (!trace || !VEC_PUSH(&scanner->open, trace)) {
        free(trace);
        scanner->failed = true;
        return NULL;
    }
    *trace = (LogTrace){.format = format, .writer = writer, .start = scanner->source.start};
    trace->end = scanner->source.end;
    const char *text = skip_bom(scanner->line.text);
    trace->prefix_size = body > text ? (size_t)(body - text) : 0;
    if (scanner->wants_last_words && format != LOG_HANDLER && format != LOG_KERNEL &&
        format != LOG_SYSTEMD) {
        AUTO_FREE EarlierLines lines = lines_before(scanner);
        read_last_words(trace, &lines, (size_t)(body - scanner->line.text));
    }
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
    const char *prefix = skip_bom(line->text + strnlen(line->text, scanner->source.header_size));
    LineEnd text = {
        .end = line->answered ? 0 : scanner->source.text_end,
        .prefix = arena_strndup(&trace->arena, prefix, body > prefix ? (size_t)(body - prefix) : 0),
        .tail = arena_strndup(&trace->arena, line->raw + line->text_end,
                              line->raw_size - line->text_end),
        .wrapping = scanner->source.wrapping,
    };
    if (text.prefix && text.tail && VEC_PUSH(&trace->frames, (LogFrame){.text = text}))
        return VEC_LAST(&trace->frames);
    scanner->failed = true;
    return NULL;
}
