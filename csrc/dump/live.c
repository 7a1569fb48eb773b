#include "dump/live.h"

#include "dump/modules.h"

bool live_finish(Dump *dump, PageSource *read_memory, void *context, Error *error)
{
    dump->by_debugger = true;
    dump->code_mask = dump->arch->code_mask;
    VEC_EACH (segment, &dump->segments) {
        segment->offset = segment->start;
        segment->stored = segment->flags & PF_R ? segment->end - segment->start : 0;
    }
    if (!VEC_SORT(&dump->segments) || !VEC_SORT(&dump->mappings))
        return fail_memory(error);
    dump->pages = pages_over_source(read_memory, context, error);
    return dump->pages && find_modules(dump, error);
}
