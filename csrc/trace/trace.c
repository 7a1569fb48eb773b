#include "trace/trace.h"

bool trace_add_module(Trace *trace, const Module *module, uint32_t *index)
{
    const BuildId *id = &module->build_id;
    uint64_t key = hash_bytes(0, id->bytes, id->size);
    if (!id->size)
        key = hash_bytes(hash_bytes(1, module->name, strlen(module->name)), module->image,
                         module->image_size);
    return index_for_key(&trace->module_indices, key, trace->modules.count, index) &&
           (*index < trace->modules.count || VEC_PUSH(&trace->modules, *module));
}

static bool add_place(TracedPlaces *places, Map *indices, TracedPlace place, uint32_t *index)
{
    uint64_t key = hash_word((uint64_t)place.module << 1 | place.inlined, place.offset);
    return index_for_key(indices, key, places->count, index) &&
           (*index < places->count || VEC_PUSH(places, place));
}

bool trace_add_function(Trace *trace, uint32_t module, uint64_t offset, uint32_t *index)
{
    return add_place(&trace->functions, &trace->function_indices, (TracedPlace){module, offset},
                     index);
}

bool trace_add_site(Trace *trace, uint32_t module, uint64_t offset, bool inlined, uint32_t *index)
{
    return add_place(&trace->sites, &trace->site_indices,
                     (TracedPlace){module, offset, .inlined = inlined}, index);
}

bool trace_warn(Trace *trace, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *warning = arena_vprintf(&trace->arena, format, arguments);
    va_end(arguments);
    return warning && VEC_PUSH(&trace->warnings, warning);
}

void trace_free(Trace *trace)
{
    VEC_FREE(&trace->modules);
    VEC_FREE(&trace->functions);
    VEC_FREE(&trace->sites);
    VEC_FREE(&trace->calls);
    VEC_FREE(&trace->spans);
    VEC_FREE(&trace->threads);
    VEC_FREE(&trace->warnings);
    map_free(&trace->module_indices);
    map_free(&trace->function_indices);
    map_free(&trace->site_indices);
    arena_free(&trace->arena);
    free(TAKE(trace->file));
}
