/* The life of a profile: processes, threads, forks and the limits on what is kept. */
#include "preload/tracer/profile.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "preload/tracer/stack.h"

enum {
    MAX_THREAD_RECORDS = 10000,
    SPANS_AT_ONCE = 256,
    /* Past the timeline's limit, this many more calls are kept before the minimum duration
     * doubles. */
    SPANS_PER_DOUBLING = 8192,
    MAX_DOUBLINGS = 40,
    FIRST_BAR_PER_SECOND = 4000000,
};

/* The kernel zeroes this in a child, even after a fork that runs no handlers. */
typedef struct {
    uint64_t generation;
    _Atomic uint64_t paths, threads;
    TraceProcess *record;
    uint32_t id;
} Process;

static Process *_Atomic process;
static pthread_key_t thread_end;

static void name_thread(TraceThread *record)
{
    if (record->threads == 1)
        prctl(PR_GET_NAME, record->name);
}

static void gdbext_end_all_calls(Thread *thread)
{
    follow_fork(thread);
    while (ring_depth(LOAD(thread->ring.position)))
        gdbext_pop_to(thread, LOAD(thread->ring.position), 0);
}

static void at_thread_end(void *thread)
{
    gdbext_end_all_calls(thread);
    QUIET Quiet quiet = gdbext_begin_quiet();
    if (quiet.thread->profile)
        name_thread(quiet.thread->profile->thread);
}

/* The key is made early because setting any of the first 32 allocates nothing. */
static bool has_thread_end;
__attribute__((constructor(102))) static void watch_thread_ends(void)
{
    has_thread_end =
        gdbext_settings()->trace_path[0] && pthread_key_create(&thread_end, at_thread_end) == 0;
}

__attribute__((destructor(101))) static void at_exit(void)
{
    if (process && process->record)
        process->record->exited = ticks_now();
}

static bool map_process(void)
{
    Process *none = NULL, *fresh = process ? NULL : gdbext_map(sizeof *fresh);
    if (fresh) {
        madvise(fresh, sizeof *fresh, MADV_WIPEONFORK);
        if (!atomic_compare_exchange_strong(&process, &none, fresh))
            munmap(fresh, sizeof *fresh);
    }
    return process;
}

/* Threads may race to here. The losers' records are left unfinished. */
static void record_process(Profile *profile)
{
    uint32_t id, none = 0;
    TraceProcess *record =
        LOAD(process->id) ? NULL : gdbext_new_record(&profile->chunk, sizeof *record, &id);
    if (!record || !__atomic_compare_exchange_n(&process->id, &none, id, false, __ATOMIC_RELAXED,
                                                __ATOMIC_RELAXED))
        return;
    record->pid = (uint32_t)getpid();
    prctl(PR_GET_NAME, record->name);
    finish_record(&record->tag, TRACE_PROCESS);
    process->record = record;
}

static void record_thread(Profile *profile, uint32_t tid)
{
    if (process->threads++ >= MAX_THREAD_RECORDS && profile->thread_id && !profile->thread->tid) {
        profile->thread->threads++;
        return;
    }
    record_process(profile);
    profile->thread_id = 0;
    TraceThread *record = gdbext_new_record(&profile->chunk, sizeof *record, &profile->thread_id);
    profile->thread = record = record ? record : &profile->lost_thread;
    record->process = LOAD(process->id);
    record->tid = process->threads > MAX_THREAD_RECORDS ? 0 : tid;
    record->threads = 1;
    name_thread(record);
    finish_record(&record->tag, TRACE_THREAD);
}

static Profile *new_profile(void)
{
    static _Atomic uint64_t generations;
    Profile *profile = gdbext_trace_header() && map_process() ? gdbext_map(sizeof *profile) : NULL;
    if (!profile || !gdbext_paths_init(profile))
        return NULL;
    uint64_t none = 0;
    __atomic_compare_exchange_n(&process->generation, &none, ++generations, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    profile->process_generation = &process->generation;
    profile->generation = LOAD(process->generation);
    profile->lost = (Path){.call = &profile->lost_call,
                           .function = &profile->lost_function,
                           .function_id = UINT32_MAX,
                           .context = UINT32_MAX,
                           .max_gap = UINT16_MAX};
    return profile;
}

void gdbext_profile_attach(Thread *thread)
{
    if (!thread->profile || !profile_is_current(thread->profile))
        thread->profile = new_profile();
    if (!thread->profile)
        return;
    frame_at(thread, 0)->path = (uint64_t)&thread->profile->root;
    record_thread(thread->profile, gdbext_own_tid());
    if (has_thread_end)
        pthread_setspecific(thread_end, thread);
}

void gdbext_profile_after_fork(void)
{
    if (process)
        memset(process, 0, sizeof *process);
}

void gdbext_count_dropped_call(void)
{
    __atomic_fetch_add(&gdbext_trace_header()->dropped_calls, 1, __ATOMIC_RELAXED);
}

static Path *add_path(Profile *profile, const RingFrame *caller, const Event *entry, bool inlined)
{
    const Path *parent = (const Path *)caller->path;
    if (parent == &profile->lost)
        return NULL;
    Path *stale;
    path_slot(profile->table, parent->context, entry->body, entry->return_address, &stale);
    if (!stale && process->paths++ >= gdbext_settings()->max_paths)
        profile->tree_is_full = true;
    uint32_t parent_id = !stale && profile->tree_is_full ? parent->function_id : parent->context;
    return gdbext_paths_add(profile, parent_id, caller, entry, inlined);
}

const Path *gdbext_profile_new_path(Thread *thread, const RingFrame *caller, const Event *entry,
                                    bool inlined)
{
    Profile *profile = thread->profile;
    Path *path = NULL;
    if (!profile->chunk.exhausted) {
        QUIET Quiet quiet = gdbext_begin_quiet();
        path = add_path(profile, caller, entry, inlined);
        if (path && !inlined) {
            path->frame_bytes = (uint32_t)gdbext_frame_bytes(caller, entry);
            /* Programs name their threads after starting them. */
            if (!path->function->frame_bytes)
                name_thread(profile->thread);
            if (path->frame_bytes > path->function->frame_bytes)
                path->function->frame_bytes = path->frame_bytes;
        }
    }
    if (!path)
        gdbext_count_dropped_call();
    return path ? path : &profile->lost;
}

/* The child's open calls go on in records of its own, with a count of 0: the parent made them. */
void gdbext_profile_restart(Thread *thread)
{
    QUIET Quiet quiet = gdbext_begin_quiet();
    if (profile_is_current(thread->profile))
        return;
    thread->ring.tid = gdbext_own_tid();
    gdbext_profile_attach(thread);
    Profile *profile = thread->profile;
    RingFrame *frames = frame_at(thread, 0);
    uint64_t now = ticks_now();
    for (uint32_t depth = 1; profile && depth <= ring_depth(thread->ring.position); depth++) {
        RingFrame *frame = &frames[depth];
        const Event entry = {frame->function, frame->return_address, frame->body, frame->sp};
        const Path *path = add_path(profile, frame - 1, &entry, frame->inlined);
        frame->path = (uint64_t)(path ? path : &profile->lost);
        frame->started = now;
        profile_open_call(profile, frame, depth);
    }
}

/* The timeline has every call up to a limit, and from there on only ever longer ones. Its size then
 * grows with the logarithm of the run's length. */
static void allow_more_spans(Profile *profile)
{
    TraceHeader *header = gdbext_trace_header();
    /* Short-lived processes must not claim much more than they use. */
    profile->span_batch += profile->span_batch < SPANS_AT_ONCE ? profile->span_batch + 1 : 0;
    profile->spans_left = profile->span_batch - 1;
    uint64_t claimed = __atomic_fetch_add(&header->spans, profile->span_batch, __ATOMIC_RELAXED);
    uint64_t limit = gdbext_settings()->max_spans;
    if (claimed < limit)
        return;
    uint64_t doublings = (claimed - limit) / SPANS_PER_DOUBLING;
    profile->shortest_span = (header->ticks_per_second / FIRST_BAR_PER_SECOND + 1)
                             << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
    uint64_t seen = LOAD(header->shortest_span);
    while (seen < profile->shortest_span &&
           !__atomic_compare_exchange_n(&header->shortest_span, &seen, profile->shortest_span, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

void gdbext_profile_add_span(Profile *profile, const Path *path, uint64_t start, uint64_t ticks)
{
    if ((int64_t)profile->spans_left-- <= 0)
        allow_more_spans(profile);
    TraceSpan *span = record_in_chunk(&profile->chunk, sizeof *span);
    if (!span && !profile->chunk.exhausted) {
        QUIET Quiet quiet = gdbext_begin_quiet();
        span = gdbext_new_record(&profile->chunk, sizeof *span, &(uint32_t){0});
    }
    if (!span)
        return;
    *span = (TraceSpan){span->tag, path->id, profile->thread_id, start, ticks};
    finish_record(&span->tag, TRACE_SPAN);
}
