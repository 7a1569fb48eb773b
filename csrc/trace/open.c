#include "trace/open.h"

#include "dump/open.h"
#include "trace/file.h"
#include "trace/last_calls.h"

static bool read_file(Dump *dump, Trace *trace, Progress *progress, Error *error)
{
    enum { PIECE = 1 << 20 };
    if (!dump_size_is_within(dump, TRACE_MAX_BYTES))
        return FAIL(error, ERROR_DAMAGED,
                    "is a trace of over 4 GiB, which no tracer writes; record it again");
    size_t size = 0, total = pages_size(dump->pages);
    if (!(trace->file = allocated(malloc(total))))
        return fail_memory(error);
    for (size_t got = 1; got; size += got) {
        if (!progress_tick(progress, "Reading calls", size, total))
            return fail_cancelled(error);
        got = pages_read(dump->pages, size, trace->file + size, min_u64(total - size, PIECE));
    }
    return trace_parse(trace->file, size, trace, progress, error);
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
