#include "trace/last_calls.h"

#include <inttypes.h>

#include "base/text.h"

typedef struct {
    const Rings *rings;
    Trace *trace;
    VEC(Module) unloaded; /* the last that dlclose unmapped, oldest first */
    Addresses path;       /* the spans that enclose the next call */
} Converter;

static void free_converter(Converter *converter)
{
    VEC_FREE(&converter->unloaded);
    VEC_FREE(&converter->path);
}

static bool read_unloaded(Converter *converter)
{
    const RingRoot *root = &converter->rings->root;
    for (uint32_t age = (uint32_t)min_u64(root->unloads, RING_UNLOADS); age; age--) {
        uint64_t address =
            root->unloaded + (root->unloads - age) % RING_UNLOADS * sizeof(RingModule);
        RingModule stored;
        /* One that cannot be read might have been anywhere. */
        Module module = {.end = UINT64_MAX};
        if (dump_read(converter->rings->dump, address, &stored, sizeof stored) == sizeof stored) {
            module = (Module){.start = stored.start, .end = stored.end};
            build_id_set(&module.build_id, stored.build_id, stored.build_id_size);
            module.path = arena_strndup(&converter->trace->arena, stored.path, sizeof stored.path);
            module.name = module.path ? base_name(module.path) : NULL;
        }
        if (!VEC_PUSH(&converter->unloaded, module))
            return false;
    }
    return true;
}

/* The module that held an address when `unloads` modules had been unmapped, or NULL. */
static const Module *module_then(const Converter *converter, uint64_t address, uint32_t unloads)
{
    const RingRoot *root = &converter->rings->root;
    uint64_t since = root->unloads - unloads, known = converter->unloaded.count;
    if (since > known && address >= root->forgotten_start && address < root->forgotten_end)
        return NULL;
    for (size_t i = known - min_u64(since, known); i < known; i++) {
        const Module *module = &converter->unloaded.items[i];
        if (address >= module->start && address < module->end)
            return module->name ? module : NULL;
    }
    return dump_module_at(converter->rings->dump, address);
}

static bool locate(Converter *converter, uint64_t *address, uint32_t unloads, uint32_t *index)
{
    const Module *module = *address ? module_then(converter, *address, unloads) : NULL;
    *index = NO_INDEX;
    *address -= module ? module->start : 0;
    return !module || trace_add_module(converter->trace, module, index);
}

static TracedSpan *innermost(const Converter *converter)
{
    const Addresses *path = &converter->path;
    return path->items && path->count ? &converter->trace->spans.items[*VEC_LAST(path)] : NULL;
}

/* A span lasts as many units as it has calls, itself included. */
static void leave_to(Converter *converter, uint32_t depth, bool open)
{
    Trace *trace = converter->trace;
    for (TracedSpan *span; (span = innermost(converter)) && span->depth > depth;) {
        span->time = trace->calls.items[span->call].time = trace->spans.count - span->start;
        span->open = open;
        converter->path.count--;
    }
}

static bool add_span(Converter *converter, RingCall entry, uint32_t depth, bool earlier)
{
    Trace *trace = converter->trace;
    const TracedSpan *above = innermost(converter);
    TracedCall call = {.parent = above ? above->call : NO_INDEX, .count = entry.function != 0};
    call.caller = above ? trace->calls.items[above->call].function : NO_INDEX;
    TracedSpan span = {(uint32_t)trace->calls.count, (uint32_t)trace->threads.count - 1,
                       trace->spans.count, .depth = depth, .earlier = earlier};
    uint32_t module, site_module;
    return locate(converter, &entry.function, entry.unloads, &module) &&
           locate(converter, &entry.site, entry.unloads, &site_module) &&
           trace_add_function(trace, module, entry.function, &call.function) &&
           trace_add_site(trace, site_module, entry.site, entry.inlined, &call.site) &&
           VEC_PUSH(&converter->path, trace->spans.count) && VEC_PUSH(&trace->calls, call) &&
           VEC_PUSH(&trace->spans, span);
}

/* Callers that began before the ring and have returned since are unknown: one span stands in. */
static bool add_call(Converter *converter, RingCall entry, uint32_t depth, bool earlier)
{
    leave_to(converter, depth - 1, false);
    const TracedSpan *above = innermost(converter);
    bool caller_known = (above ? above->depth : 0) == depth - 1;
    return (caller_known || add_span(converter, (RingCall){0}, depth - 1, true)) &&
           add_span(converter, entry, depth, earlier);
}

static bool add_frames(Converter *converter, const RingThread *thread, uint32_t first,
                       uint32_t last, bool earlier)
{
    for (uint32_t depth = first; depth <= last; depth++) {
        RingFrame frame;
        if (!ring_frame(converter->rings, thread, depth, &frame))
            continue;
        RingCall entry = {frame.function, frame.inlined ? frame.body : frame.return_address,
                          converter->rings->root.unloads, frame.inlined};
        if (!add_call(converter, entry, depth, earlier))
            return false;
    }
    return true;
}

static bool add_thread(Converter *converter, const RingThread *thread, uint32_t limit, bool ended)
{
    const Dump *dump = converter->rings->dump;
    Trace *trace = converter->trace;
    AUTO_VEC VEC(RingCall) entries = {0};
    uint32_t depth = ring_depth(thread->position), shallowest = depth + 1;
    bool newest_whole = false;
    for (uint32_t age = (uint32_t)min_u64(limit, thread->capacity); age--;) {
        RingCall entry;
        if (!(newest_whole = ring_call(converter->rings, thread, age, &entry)))
            continue;
        shallowest = (uint32_t)min_u64(shallowest, ring_depth(entry.position));
        if (!VEC_PUSH(&entries, entry))
            return false;
    }
    TracedThread traced = {
        .pid = (uint32_t)dump->pid,
        .tid = thread->tid,
        .threads = 1,
        .process_name = dump->command,
        .deepest_call = NO_INDEX,
        .max_depth = depth,
        .calls = ring_sequence(thread->position),
        .crashed =
            !ended && dump->signal.number && thread->tid == (uint32_t)dump->threads.items->tid,
        .ended = ended,
    };
    trace->dropped_calls += thread->dropped;
    /* If the thread stopped while it wrote its newest entry, only the shadow stack has that call.
     */
    bool add_newest = !newest_whole && entries.count && depth;
    shallowest = (uint32_t)min_u64(shallowest, depth + !add_newest);
    if (!VEC_PUSH(&trace->threads, traced) ||
        !add_frames(converter, thread, ring_first_kept_frame(depth), shallowest - 1, true))
        return false;
    VEC_EACH (entry, &entries) {
        if (!add_call(converter, *entry, ring_depth(entry->position), false))
            return false;
    }
    if (add_newest && !add_frames(converter, thread, depth, depth, false))
        return false;
    leave_to(converter, depth, false);
    leave_to(converter, 0, !ended);
    return true;
}

bool trace_one_ring(const Rings *rings, const RingThread *thread, uint32_t limit, Trace *trace,
                    Error *error)
{
    CLEANUP(free_converter) Converter converter = {rings, trace};
    return (read_unloaded(&converter) && add_thread(&converter, thread, limit, false)) ||
           fail_memory(error);
}

static bool say_what_is_missing(const Rings *rings, Trace *trace)
{
    bool said = true;
    if (!rings->whole || dump_is_truncated(rings->dump))
        said =
            trace_warn(trace, "the dump misses part of the process's memory, so threads or calls "
                              "may be missing; raise the limit on the size of cores");
    if (trace->dropped_calls)
        said &=
            trace_warn(trace,
                       "%" PRIu64 " calls were dropped: a shadow stack could not grow; give the "
                       "program more memory, or instrument less of its recursion",
                       trace->dropped_calls);
    trace->complete = !trace->warnings.count;
    return said;
}

typedef struct {
    uint64_t place; /* among the dump's threads, from 1 */
    const RingThread *thread;
} Ranked;
typedef VEC(Ranked) Ranking;
#define ENDED UINTPTR_MAX

/* Live threads come in the dump's order, then those that have ended. */
static bool order_threads(const Rings *rings, Ranking *order)
{
    CLEANUP(map_free) Map places = {0};
    const Dump *dump = rings->dump;
    for (size_t i = 0; i < dump->threads.count; i++) {
        if (!map_put(&places, (uint32_t)dump->threads.items[i].tid, (void *)(i + 1)))
            return false;
    }
    VEC_EACH (thread, &rings->threads) {
        uintptr_t place = (uintptr_t)map_get(&places, thread->tid);
        if (!VEC_PUSH(order, (Ranked){place ? place : ENDED, thread}) ||
            !map_put(&places, thread->tid, (void *)ENDED))
            return false;
    }
    return VEC_SORT(order);
}

bool trace_all_rings(const Rings *rings, Trace *trace, Progress *progress, Error *error)
{
    CLEANUP(free_converter) Converter converter = {rings, trace};
    AUTO_VEC Ranking order = {0};
    if (!read_unloaded(&converter) || !order_threads(rings, &order))
        return fail_memory(error);
    VEC_EACH (item, &order) {
        if (!progress_tick(progress, "Reading calls", trace->threads.count, order.count))
            return fail_cancelled(error);
        if (!add_thread(&converter, item->thread, RING_MAX_CALLS, item->place == ENDED))
            return fail_memory(error);
    }
    return say_what_is_missing(rings, trace) || fail_memory(error);
}
