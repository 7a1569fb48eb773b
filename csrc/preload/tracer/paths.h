/* Adds call paths to a thread's table, and their records to the trace file. */
#pragma once

#include "preload/tracer/file.h"

/* An entry of a thread's table. Most are calls: one function, from one place, under one path. The
 * table also finds the records of modules and functions, and the first call of each path. */
typedef struct {
    uint64_t key[3];
    TraceCall *call;
    TraceFunction *function;
    uint32_t id, function_id;
    uint32_t context;     /* the parent of the calls that this one makes */
    uint32_t unloads;     /* RingRoot.unloads when its addresses were last looked up */
    uint32_t frame_bytes; /* what it adds to the stack, if the caller is further than max_gap */
    uint32_t max_gap;
} Path;

typedef struct {
    uint64_t mask;
    Path *slots[];
} PathTable;

/* It outlives its thread: the next one to get the same ring adds to the same totals. */
typedef struct Profile {
    PathTable *table;
    const uint64_t *process_generation;
    uint64_t generation;
    TraceThread *thread;
    uint32_t thread_id;
    bool tree_is_full;
    uint64_t shortest_span, spans_left, span_batch;
    Chunk chunk;
    uint64_t paths;
    Path *free_paths, *free_paths_end;
    Path root;
    /* Stand-ins for the records that the file had no room for. */
    Path lost;
    TraceCall lost_call;
    TraceFunction lost_function;
    TraceThread lost_thread;
} Profile;

/* Both need a quiet section. */
bool gdbext_paths_init(Profile *profile);
Path *gdbext_paths_add(Profile *profile, uint32_t parent, const RingFrame *caller,
                       const Event *entry, bool inlined);

/* The slot that holds the key, or the empty one where it belongs. */
HOT Path **path_slot(PathTable *table, uint64_t a, uint64_t b, uint64_t c, Path **path)
{
    uint64_t index = ((a + (b << 20) + (b >> 12) + (c << 7)) * 0x9e3779b97f4a7c15) >> 36;
    for (;; index++) {
        Path **slot = &table->slots[index & LOAD(table->mask)];
        *path = LOAD(*slot);
        if (!*path || LIKELY((*path)->key[0] == a && (*path)->key[1] == b && (*path)->key[2] == c))
            return slot;
    }
}
