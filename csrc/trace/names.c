#include "trace/names.h"

#include "base/text.h"
#include "find/failures.h"
#include "find/resolve.h"

typedef VEC(Lookup) Lookups;

/* A site is a return address, so the call lies just before it. */
static bool add_lookups(Lookups *lookups, const TracedPlaces *places, Binary **binaries, int before)
{
    VEC_EACH (place, places) {
        if (place->module != NO_INDEX &&
            !VEC_PUSH(lookups, (Lookup){binaries[place->module], place->offset - before}))
            return false;
    }
    return true;
}

static void take_names(TracedPlaces *places, const Lookups *lookups, size_t *next,
                       bool are_functions)
{
    VEC_EACH (place, places) {
        if (place->module == NO_INDEX || *next == lookups->count)
            continue;
        const Location *location = lookups->items[(*next)++].location;
        uint32_t index = are_functions ? location->count - 1 : place->inlined;
        /* Without debug information there is one frame, and it may be the caller's caller. */
        if (index >= location->count)
            continue;
        place->function = location->frames[index].function;
        place->file = location->frames[index].file;
        place->line = location->frames[index].line;
    }
}

static bool warn_of_failures(Trace *trace, Binary *const *binaries)
{
    for (size_t i = 0; i < trace->modules.count; i++) {
        bool is_needed = binaries[i] && binaries[i]->is_needed;
        Failure failure = is_needed ? binary_failure(binaries[i], false) : (Failure){0};
        if (!failure.place)
            continue;
        AUTO_FREE Text text = {0};
        describe_failure(binaries[i], failure, &text);
        if (!trace_warn(trace, "%s", text_string(&text)))
            return false;
    }
    return true;
}

static bool warn_of_unnamed(Trace *trace, Binary **binaries)
{
    VEC_EACH (function, &trace->functions) {
        if (function->function || function->module == NO_INDEX || !binaries[function->module])
            continue;
        Binary *binary = TAKE(binaries[function->module]);
        char hex[BUILD_ID_HEX_SIZE];
        if (!trace_warn(trace,
                        "functions of %s (%s%s) have no names; give its unstripped file or its "
                        "debug file with --symbols",
                        binary->name, binary->build_id.size ? "build ID " : "no build ID",
                        build_id_hex(&binary->build_id, hex)))
            return false;
    }
    return true;
}

/* When an exception or longjmp leaves inlined `f` for the function `g` around it, sp does not
 * change, so the tracer records g's next calls under f. Their source lines show that they are
 * g's. */
static uint32_t true_parent(const Trace *trace, const TracedCall *call)
{
    const char *caller = trace->sites.items[call->site].function;
    bool has_line = trace->sites.items[call->site].line;
    for (uint32_t at = call->parent, steps = 0; has_line && at != NO_INDEX && steps < 64; steps++) {
        const TracedCall *above = &trace->calls.items[at];
        if (same_text(caller, trace->functions.items[above->function].function))
            return at;
        if (!trace->sites.items[above->site].inlined)
            break;
        at = above->parent;
    }
    return call->parent;
}

static void end_abandoned_inlined_calls(Trace *trace)
{
    VEC_EACH (call, &trace->calls) {
        uint32_t parent = true_parent(trace, call);
        for (; call->parent != parent; call->parent = trace->calls.items[call->parent].parent) {
            TracedCall *abandoned = &trace->calls.items[call->parent];
            abandoned->time -= min_u64(abandoned->time, call->time);
            abandoned->abandoned = true;
            call->levels_skipped++;
        }
        if (parent != NO_INDEX) {
            call->caller = trace->calls.items[parent].function;
            call->levels_skipped += trace->calls.items[parent].levels_skipped;
        }
    }
    VEC_EACH (span, &trace->spans) {
        const TracedCall *call = &trace->calls.items[span->call];
        span->depth -= (uint32_t)min_u64(span->depth, call->levels_skipped);
        span->open &= !call->abandoned;
    }
}

bool trace_name(Trace *trace, Session *session, Dump *dump, Progress *progress, Error *error)
{
    AUTO_FREE Binary **binaries = allocated(calloc(trace->modules.count + 1, sizeof(Binary *)));
    if (!binaries)
        return fail_memory(error);
    for (size_t i = 0; i < trace->modules.count; i++) {
        if (!(binaries[i] = session_binary(session, &trace->modules.items[i], dump)))
            return fail_memory(error);
    }
    AUTO_VEC Lookups lookups = {0};
    if (!add_lookups(&lookups, &trace->functions, binaries, 0) ||
        !add_lookups(&lookups, &trace->sites, binaries, 1))
        return fail_memory(error);
    if (!resolve_all(lookups.items, lookups.count, progress, error))
        return false;
    size_t next = 0;
    take_names(&trace->functions, &lookups, &next, true);
    take_names(&trace->sites, &lookups, &next, false);
    end_abandoned_inlined_calls(trace);
    return (warn_of_failures(trace, binaries) && warn_of_unnamed(trace, binaries)) ||
           fail_memory(error);
}
