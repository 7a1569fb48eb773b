#include "dump/live.h"

#include "base/text.h"
#include "dump/core.h"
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

static size_t read_process(void *fd, uint64_t address, void *buffer, size_t size)
{
    ssize_t got = pread64((int)(intptr_t)fd, buffer, size, (off64_t)address);
    return got > 0 ? (size_t)got : 0;
}

/* What the kernel would put in a core. Reading a device's memory may have effects. */
static uint64_t stored_size(const Dump *dump, const Segment *segment)
{
    const Mapping *file = dump_mapping_at(dump, segment->start);
    if (!(segment->flags & PF_R) || (file && starts_with(file->path, "/dev/")))
        return 0;
    if (file && segment->flags & PF_X && !(segment->flags & PF_W))
        return file->file_offset ? 0 : DUMP_PAGE;
    return segment->end - segment->start;
}

bool live_read_outline(Dump *dump, int memory, Error *error)
{
    if (!core_read_outline(dump, error))
        return false;
    VEC_EACH (segment, &dump->segments) {
        segment->offset = segment->start;
        segment->stored = stored_size(dump, segment);
    }
    dump->expected_size = 0;
    pages_close(dump->pages);
    dump->pages = pages_over_source(read_process, (void *)(intptr_t)memory, error);
    return dump->pages && find_modules(dump, error);
}
