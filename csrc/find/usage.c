#include "find/usage.h"

#include "base/text.h"

void usage_add_offset(Usage *usage, uint64_t offset)
{
    if (usage)
        read_log_add(&usage->offsets, offset, 1);
}

void usage_add_code(Usage *usage, uint64_t offset, uint64_t size)
{
    if (usage)
        read_log_add(&usage->code, offset, size);
}

void usage_add_name(Usage *usage, const char *name)
{
    if (!usage)
        return;
    VEC_EACH (known, &usage->names) {
        if (same_text(*known, name))
            return;
    }
    const char *copy = arena_strdup(&usage->arena, name);
    usage->failed |= !copy || !VEC_PUSH(&usage->names, copy);
}

void usage_destroy(Usage *usage)
{
    if (!usage)
        return;
    VEC_FREE(&usage->offsets.ranges);
    VEC_FREE(&usage->code.ranges);
    VEC_FREE(&usage->names);
    arena_free(&usage->arena);
    free(usage);
}
