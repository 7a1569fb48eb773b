/* Recorded calls, from a trace file or from the rings in a dump, with addresses reduced to a module
 * and an offset. Items refer to each other by index. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "dump/dump.h"

#define NO_INDEX UINT32_MAX

/* A function's start, or the place of a call. */
typedef struct {
    uint32_t module; /* if NO_INDEX, `offset` is an address; 0 if not even that is known */
    uint64_t offset;
    const char *function, *file; /* these and `line` are filled in by trace_name */
    uint32_t line;
    bool inlined;                    /* a call: `offset` lies within the inlined body */
    uint32_t frame_bytes, max_level; /* a function: as in TraceFunction */
} TracedPlace;
typedef VEC(TracedPlace) TracedPlaces;

typedef struct {
    uint32_t parent; /* an earlier call, or NO_INDEX */
    uint32_t caller, function, site;
    bool outside_tree; /* made past the limit on paths, so only its caller is known */
    uint64_t count, time, outermost_time;
    /* Set by trace_name, where an inlined call turns out to have ended earlier than recorded. */
    bool abandoned;
    uint32_t levels_skipped;
} TracedCall;

typedef struct {
    uint32_t call, thread;
    uint64_t start, time;
    uint32_t depth; /* in a dump */
    bool open;      /* it had not returned */
    bool earlier;   /* in a dump: it is known from the shadow stack, being older than the ring */
} TracedSpan;

typedef struct {
    uint32_t pid, tid;
    uint32_t threads; /* how many share this item */
    const char *process_name, *name;
    uint64_t stack_bytes;
    uint32_t deepest_call;
    uint32_t max_depth; /* in a dump: the depth that it is at */
    uint64_t calls;     /* this and the rest: in a dump */
    bool crashed, ended;
} TracedThread;

typedef struct {
    /* Times are in nanoseconds. Rings have none: there, each call takes one unit. */
    bool timed;
    bool complete;
    VEC(Module) modules;
    TracedPlaces functions, sites;
    VEC(TracedCall) calls;
    VEC(TracedSpan) spans;
    VEC(TracedThread) threads;
    uint64_t dropped_calls;
    uint64_t shortest_span; /* shorter calls may be missing from `spans` */
    Strings warnings;
    Map module_indices, function_indices, site_indices;
    Arena arena;
    uint8_t *file; /* the trace file's content, which modules point into */
} Trace;

/* Each gives the index of the item, which it adds if it is new. False when memory runs out. What a
 * module points to must last until the trace is named. */
bool trace_add_module(Trace *trace, const Module *module, uint32_t *index);
bool trace_add_function(Trace *trace, uint32_t module, uint64_t offset, uint32_t *index);
bool trace_add_site(Trace *trace, uint32_t module, uint64_t offset, bool inlined, uint32_t *index);

bool trace_warn(Trace *trace, const char *format, ...) __attribute__((format(printf, 2, 3)));
void trace_free(Trace *trace);

/* A Map of indices. The key of a new item gets `next`. */
static inline bool index_for_key(Map *map, uint64_t key, size_t next, uint32_t *index)
{
    uintptr_t known = (uintptr_t)map_get(map, key);
    *index = (uint32_t)(known ? known - 1 : next);
    return known || map_put(map, key, (void *)(next + 1));
}
