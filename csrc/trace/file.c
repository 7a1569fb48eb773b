#include "trace/file.h"

#include <inttypes.h>

#include "base/text.h"

typedef struct {
    const uint8_t *bytes;
    size_t units;
    uint32_t *indices; /* by record id: 1 + the index of what was made of it */
    double ns_per_tick;
    Addresses process_ends; /* by thread: the last moment that its process is known to have run */
    Map last_events;        /* by process id: the thread record with the latest event */
    uint64_t damaged;
    Trace *trace;
} Parser;

TraceHeader trace_new_header(void)
{
    TraceHeader header = {.version = TRACE_VERSION, .size = TRACE_HEADER_BYTES};
    memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
    return header;
}

static const TraceTag *tag_at(const Parser *parser, size_t id)
{
    return (const TraceTag *)(parser->bytes + id * TRACE_UNIT);
}

/* The index of what was made of a record of this kind, or NO_INDEX. */
static uint32_t index_of(const Parser *parser, uint32_t id, TraceKind kind)
{
    /* Written with ?:, gcc 14.2 reads the index whatever the test says. */
    if (id >= parser->units || tag_at(parser, id)->kind != kind)
        return NO_INDEX;
    return parser->indices[id] - 1;
}

static uint64_t nanoseconds(const Parser *parser, uint64_t ticks)
{
    double time = (double)ticks * parser->ns_per_tick;
    return time < 0x1p63 ? (uint64_t)time : INT64_MAX;
}

static bool damaged(Parser *parser)
{
    parser->damaged++;
    return true;
}

/* Each reader stores the index of what it made, and is false when memory runs out. */
typedef bool RecordReader(Parser *parser, const void *record, uint32_t *index);

static bool read_process(Parser *parser, const void *record, uint32_t *index)
{
    *index = 0;
    return true;
}

static bool read_thread(Parser *parser, const void *bytes, uint32_t *index)
{
    const TraceThread *record = bytes;
    Trace *trace = parser->trace;
    static const TraceProcess unknown;
    bool known = index_of(parser, record->process, TRACE_PROCESS) != NO_INDEX;
    const TraceProcess *process = known ? (const void *)tag_at(parser, record->process) : &unknown;
    TracedThread thread = {
        .pid = process->pid,
        .tid = record->tid,
        .threads = record->threads,
        .process_name = arena_strndup(&trace->arena, process->name, sizeof process->name),
        .name = arena_strndup(&trace->arena, record->name, sizeof record->name),
        .stack_bytes = record->stack_bytes,
        .deepest_call = record->deepest_call, /* an id until the calls are read */
        .max_depth = record->max_depth,
    };
    const TraceThread *latest = map_get(&parser->last_events, record->process);
    if (!latest || latest->last_event < record->last_event)
        latest = record;
    *index = (uint32_t)trace->threads.count;
    return thread.process_name && thread.name && VEC_PUSH(&trace->threads, thread) &&
           VEC_PUSH(&parser->process_ends, process->exited) &&
           map_put(&parser->last_events, record->process, latest);
}

static bool read_module(Parser *parser, const void *bytes, uint32_t *index)
{
    const TraceModule *record = bytes;
    Reader rest =
        reader_over(record->path, record->tag.units * TRACE_UNIT - offsetof(TraceModule, path));
    Module module = {.path = read_string(&rest), .image_size = record->image_size};
    module.image = module.image_size ? read_bytes(&rest, module.image_size) : NULL;
    if (rest.failed)
        return damaged(parser);
    module.name = base_name(module.path);
    build_id_set(&module.build_id, record->build_id, record->build_id_size);
    return trace_add_module(parser->trace, &module, index);
}

static bool read_function(Parser *parser, const void *bytes, uint32_t *index)
{
    const TraceFunction *record = bytes;
    uint32_t module = index_of(parser, record->module, TRACE_MODULE);
    if (record->module && module == NO_INDEX)
        return damaged(parser);
    if (!trace_add_function(parser->trace, module, record->offset, index))
        return false;
    TracedPlace *function = &parser->trace->functions.items[*index];
    function->frame_bytes = (uint32_t)max_u64(function->frame_bytes, record->frame_bytes);
    function->max_level = (uint32_t)max_u64(function->max_level, record->max_level);
    return true;
}

/* A call that never returned lasts until its process was last seen. */
static bool close_call(Parser *parser, const TraceCall *record, uint32_t index)
{
    uint32_t thread = index_of(parser, record->open_thread, TRACE_THREAD);
    if (!record->open_since || thread == NO_INDEX)
        return true;
    const TraceThread *own = (const void *)tag_at(parser, record->open_thread);
    const TraceThread *latest = map_get(&parser->last_events, own->process);
    uint64_t end = max_u64(parser->process_ends.items[thread], latest->last_event);
    uint64_t start = nanoseconds(parser, record->open_since);
    uint64_t time = nanoseconds(parser, max_u64(end, record->open_since)) - start;
    parser->trace->calls.items[index].time += time;
    return VEC_PUSH(&parser->trace->spans, (TracedSpan){index, thread, start, time, .open = true});
}

static bool read_call(Parser *parser, const void *bytes, uint32_t *index)
{
    const TraceCall *record = bytes;
    Trace *trace = parser->trace;
    TracedCall call = {
        .parent = index_of(parser, record->parent, TRACE_CALL),
        .caller = index_of(parser, record->parent, TRACE_FUNCTION),
        .function = index_of(parser, record->function, TRACE_FUNCTION),
        .count = record->count,
        .time = nanoseconds(parser, record->ticks),
        .outermost_time = nanoseconds(parser, record->outermost_ticks),
    };
    call.outside_tree = call.caller != NO_INDEX;
    if (call.parent != NO_INDEX)
        call.caller = trace->calls.items[call.parent].function;
    uint32_t module = index_of(parser, record->site_module, TRACE_MODULE);
    if (call.function == NO_INDEX || (record->parent && call.caller == NO_INDEX) ||
        (call.parent != NO_INDEX && trace->calls.items[call.parent].outside_tree) ||
        (record->site_module && module == NO_INDEX))
        return damaged(parser);
    *index = (uint32_t)trace->calls.count;
    return trace_add_site(trace, module, record->site_offset, record->inlined, &call.site) &&
           VEC_PUSH(&trace->calls, call) && close_call(parser, record, *index);
}

static bool read_span(Parser *parser, const void *bytes, uint32_t *index)
{
    const TraceSpan *record = bytes;
    TracedSpan span = {index_of(parser, record->call, TRACE_CALL),
                       index_of(parser, record->thread, TRACE_THREAD),
                       nanoseconds(parser, record->start)};
    /* Both ends are rounded alike, so that calls still nest. */
    span.time =
        max_u64(nanoseconds(parser, record->start + record->ticks), span.start) - span.start;
    return span.call == NO_INDEX || span.thread == NO_INDEX ||
           VEC_PUSH(&parser->trace->spans, span);
}

/* In this order, each kind refers only to what has been read. */
static const struct {
    RecordReader *read;
    size_t size;
} READERS[] = {
    [TRACE_PROCESS] = {read_process, sizeof(TraceProcess)},
    [TRACE_THREAD] = {read_thread, sizeof(TraceThread)},
    [TRACE_MODULE] = {read_module, sizeof(TraceModule)},
    [TRACE_FUNCTION] = {read_function, sizeof(TraceFunction)},
    [TRACE_CALL] = {read_call, sizeof(TraceCall)},
    [TRACE_SPAN] = {read_span, sizeof(TraceSpan)},
};

typedef VEC(uint32_t) Ids;
typedef struct {
    Ids of_kind[COUNT_OF(READERS)];
} Records;

static void free_records(Records *records)
{
    for (size_t kind = 0; kind < COUNT_OF(READERS); kind++)
        VEC_FREE(&records->of_kind[kind]);
}

static bool list_records(Parser *parser, Records *records)
{
    for (size_t id = TRACE_HEADER_BYTES / TRACE_UNIT, step; id < parser->units; id += step) {
        const TraceTag *tag = tag_at(parser, id);
        bool sound = tag->kind < COUNT_OF(READERS) && tag->units <= parser->units - id &&
                     (size_t)tag->units * TRACE_UNIT >= READERS[tag->kind].size;
        parser->damaged += !sound;
        step = sound && tag->units ? tag->units : 1;
        if (sound && tag->kind && !VEC_PUSH(&records->of_kind[tag->kind], (uint32_t)id))
            return false;
    }
    return true;
}

static bool read_records(Parser *parser, Progress *progress, Error *error)
{
    CLEANUP(free_records) Records records = {0};
    if (!list_records(parser, &records))
        return fail_memory(error);
    for (size_t kind = TRACE_PROCESS; kind < COUNT_OF(READERS); kind++) {
        VEC_EACH (id, &records.of_kind[kind]) {
            if (*id % 4096 < 2 && !progress_tick(progress, "Reading calls", 0, 0))
                return fail_cancelled(error);
            uint32_t index = NO_INDEX;
            if (!READERS[kind].read(parser, tag_at(parser, *id), &index))
                return fail_memory(error);
            parser->indices[*id] = index + 1;
        }
    }
    VEC_EACH (thread, &parser->trace->threads)
        thread->deepest_call = index_of(parser, thread->deepest_call, TRACE_CALL);
    return true;
}

static bool say_what_is_missing(const Parser *parser, const TraceHeader *header, size_t size)
{
    Trace *trace = parser->trace;
    bool said = true;
    if (header->failure || header->dropped_calls)
        said = trace_warn(trace,
                          "%" PRIu64 " calls were dropped, and the timeline may miss more: %s%s; "
                          "make room, or instrument less, and record again",
                          header->dropped_calls,
                          header->failure ? "the traced program could not extend the file: "
                                          : "the tracer ran out of memory or of shadow stack",
                          header->failure ? strerror((int)header->failure) : "");
    if (size < header->size && !header->failure)
        said &= trace_warn(trace,
                           "the file is cut short, at %zu of %" PRIu64
                           " bytes, so calls are missing; copy it again",
                           size, header->size);
    if (parser->damaged)
        said &= trace_warn(trace, "%" PRIu64 " damaged records were left out; copy the file again",
                           parser->damaged);
    trace->complete = !trace->warnings.count;
    return said;
}

static void free_parser(Parser *parser)
{
    free(parser->indices);
    VEC_FREE(&parser->process_ends);
    map_free(&parser->last_events);
}

bool trace_parse(const uint8_t *bytes, size_t size, Trace *trace, Progress *progress, Error *error)
{
    const TraceHeader *header = (const TraceHeader *)bytes;
    if (size < TRACE_HEADER_BYTES)
        return FAIL(error, ERROR_DAMAGED, "is cut short within its header; record it again");
    if (header->version != TRACE_VERSION)
        return FAIL(error, ERROR_DAMAGED,
                    "is a trace of version %u, and this gdbext reads version %d; use the "
                    "gdbext that recorded it",
                    header->version, TRACE_VERSION);
    CLEANUP(free_parser)
    Parser parser = {
        .bytes = bytes,
        .units = size / TRACE_UNIT,
        .indices = allocated(calloc(size / TRACE_UNIT, sizeof(uint32_t))),
        .ns_per_tick = header->ticks_per_second ? 1e9 / (double)header->ticks_per_second : 1,
        .trace = trace,
    };
    if (!parser.indices)
        return fail_memory(error);
    trace->timed = true;
    trace->dropped_calls = header->dropped_calls;
    trace->shortest_span = nanoseconds(&parser, header->shortest_span);
    if (!read_records(&parser, progress, error))
        return false;
    if (!say_what_is_missing(&parser, header, size))
        return fail_memory(error);
    if (trace->calls.count && trace->threads.count)
        return true;
    return FAIL(error, ERROR_DAMAGED, "holds no calls; %s",
                trace->complete ? "build the program with -finstrument-functions, and link a "
                                  "static one with the tracer"
                                : trace->warnings.items[0]);
}
