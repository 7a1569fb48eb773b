#include "trace/open.h"

#include "base/text.h"
#include "trace/file.h"
#include "trace/last_calls.h"

static bool read_file(Dump *dump, Trace *trace, Progress *progress, Error *error)
{
    Text *content = &trace->file;
    char piece[1 << 16];
    for (size_t got; content->size <= TRACE_MAX_BYTES && !content->failed &&
                     (got = pages_read(dump->pages, content->size, piece, sizeof piece));) {
        if (!progress_tick(progress, "Reading calls", 0, 0))
            return fail_cancelled(error);
        text_append(content, piece, got);
    }
    if (content->failed)
        return fail_memory(error);
    return trace_parse((const uint8_t *)content->bytes, content->size, trace, progress, error);
}

bool trace_read(Dump *dump, Trace *trace, Progress *progress, Error *error)
{
    if (!dump->threads.count && dump_is_trace(dump))
        return read_file(dump, trace, progress, error);
    CLEANUP(rings_close) Rings rings = {0};
    if ((!dump->threads.count && !dump_recognise(dump, error)) || !rings_open(&rings, dump, error))
        return false;
    if (rings.threads.count)
        return trace_all_rings(&rings, trace, progress, error);
    if (!dump->segments.count)
        return FAIL(error, ERROR_DAMAGED, "holds no memory of a process; name a core or a trace");
    if (!rings.whole || dump_is_truncated(dump))
        return FAIL(error, ERROR_DAMAGED,
                    "lacks the memory that recorded calls would be in; use a whole core");
    return FAIL(error, ERROR_DAMAGED,
                "holds no recorded calls; build the program with -finstrument-functions and run "
                "it with LD_PRELOAD=$(gdbext path tracer)");
}
