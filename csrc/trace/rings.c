#include "trace/rings.h"

static bool is_sound(const RingThread *thread)
{
    return thread->capacity && thread->capacity <= RING_MAX_CALLS &&
           ring_depth(thread->position) <= RING_MAX_DEPTH;
}

static bool list_threads(Rings *rings)
{
    CLEANUP(map_free) Map seen = {0};
    uint64_t address = rings->root.threads;
    for (RingThread thread; address && seen.count < RING_MAX_THREADS; address = thread.next) {
        if (map_get(&seen, address) || !dump_read_all(rings->dump, address, &thread, sizeof thread))
            break;
        if (!map_put(&seen, address, rings) ||
            (thread.tid && is_sound(&thread) && !VEC_PUSH(&rings->threads, thread)))
            return false;
    }
    rings->whole = !address;
    return true;
}

static int latest_first(const void *a, const void *b)
{
    uint64_t first = ((const RingThread *)a)->serial, second = ((const RingThread *)b)->serial;
    return (first < second) - (first > second);
}

bool rings_open(Rings *rings, Dump *dump, Error *error)
{
    *rings = (Rings){.dump = dump, .whole = true};
    const RingMemory memory = {dump_read_all, dump};
    VEC_EACH (module, &dump->modules) {
        if (!ring_find_root(&memory, module->start, &rings->root))
            continue;
        if (rings->root.version != RING_VERSION)
            return FAIL(error, ERROR_DAMAGED,
                        "has call rings of version %u, and this gdbext reads version %d; use the "
                        "gdbext that the program's tracer came with",
                        rings->root.version, RING_VERSION);
        if (!list_threads(rings))
            return fail_memory(error);
        break;
    }
    if (rings->threads.count)
        qsort(rings->threads.items, rings->threads.count, sizeof(RingThread), latest_first);
    return true;
}

void rings_close(Rings *rings)
{
    VEC_FREE(&rings->threads);
}

const RingThread *rings_of_thread(const Rings *rings, int tid)
{
    VEC_EACH (thread, &rings->threads) {
        if (thread->tid == (uint32_t)tid)
            return thread;
    }
    return NULL;
}

bool ring_frame(const Rings *rings, const RingThread *thread, uint32_t depth, RingFrame *frame)
{
    return dump_read_all(rings->dump, thread->frames + depth * sizeof *frame, frame,
                         sizeof *frame) &&
           frame->function;
}

bool ring_call(const Rings *rings, const RingThread *thread, uint32_t age, RingCall *call)
{
    uint64_t sequence = ring_sequence(thread->position - age * RING_ONE_CALL);
    uint64_t address = thread->calls + sequence % thread->capacity * sizeof *call;
    return dump_read_all(rings->dump, address, call, sizeof *call) &&
           ring_sequence(call->position) == sequence && ring_depth(call->position);
}
