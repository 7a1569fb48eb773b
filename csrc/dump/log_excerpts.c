#include "dump/log_excerpts.h"

#include "base/text.h"
#include "io/stream.h"
#include "log/line.h"

/* The reason for a crash is in the lines before its trace. So is markup's list of modules, which is
 * longer. */
enum { LINES_BEFORE = 64, BYTES_BEFORE = 64 << 10, PIECE = 64 << 10 };

/* Appends what the stream has of `range`, which must not start before its position. */
static bool read_range(Stream *stream, Range range, Text *text, Error *error)
{
    uint8_t piece[PIECE];
    for (size_t got = 1; got && stream_position(stream) < range.end;) {
        uint64_t at = stream_position(stream), stop = at < range.start ? range.start : range.end;
        Error fault = {0};
        if (!stream_read(stream, piece, min_u64(stop - at, sizeof piece), &got, &fault))
            return FAIL(error, fault.code, "%s", fault.message);
        text_append(text, piece, at < range.start ? 0 : got);
    }
    return !text->failed || fail_memory(error);
}

static const char *start_of_context(const char *first, const char *trace, bool is_whole,
                                    size_t lines)
{
    const char *at = line_start(first, trace);
    for (; lines && at > first; lines--)
        at = line_start(first, at - 1 - (at - first > 1 && at[-1] == '\n' && at[-2] == '\r'));
    return at > first || is_whole ? at : line_after(at, trace);
}

bool take_log_excerpts(Dump *dump, ExcerptTaker *take, void *context, Error *error)
{
    CLEANUP(close_stream_at) Stream *stream = stream_open(&dump->input, error);
    for (size_t i = 0; stream && i < dump->crashes.count;) {
        const LogTrace *first = dump->crashes.items[i];
        uint64_t done = stream_position(stream), start = max_u64(first->start, done),
                 end = first->end;
        for (i++; i < dump->crashes.count && dump->crashes.items[i]->start < end; i++)
            end = max_u64(end, dump->crashes.items[i]->end);
        uint64_t from = start - min_u64(start - done, BYTES_BEFORE);
        AUTO_FREE Text text = {0};
        /* A wrapped line's trace ends within its record, so the rest of that is taken too. */
        if (!read_range(stream, (Range){from, end}, &text, error))
            return false;
        for (size_t size = 0;
             size != text.size && text.size && !strchr("\r\n", text.bytes[text.size - 1]);) {
            size = text.size;
            if (!read_range(stream, (Range){from, stream_position(stream) + 1}, &text, error))
                return false;
        }
        if (text.size <= start - from)
            return FAIL(error, ERROR_CHANGED, "has changed while it was read; try again");
        size_t lines = first->format == LOG_MARKUP ? SIZE_MAX : LINES_BEFORE;
        const char *at =
            start_of_context(text.bytes, text.bytes + (start - from), from == done, lines);
        if (!take(context, at, text.size - (size_t)(at - text.bytes)))
            return fail_memory(error);
    }
    return stream != NULL;
}
