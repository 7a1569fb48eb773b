#include "log/trace.h"

#include "base/text.h"

void log_trace_destroy(LogTrace *trace)
{
    if (!trace)
        return;
    VEC_FREE(&trace->frames);
    VEC_FREE(&trace->threads);
    VEC_FREE(&trace->modules);
    arena_free(&trace->arena);
    free(trace);
}

bool is_inlined(const LogTrace *trace, const LogFrame *frame)
{
    const LogFrame *caller = frame + 1;
    if (frame->inlined || frame->lacks_address)
        return frame->inlined;
    return frame->file && frame < VEC_LAST(&trace->frames) && !caller->aside &&
           caller->address == frame->address &&
           (caller->line != frame->line || !same_text(caller->name, frame->name));
}
