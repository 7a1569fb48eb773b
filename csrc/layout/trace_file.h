/* A trace file: what `gdbext run --trace` leaves.
 *
 * It is no log of events. Each thread maps parts of the file and keeps running totals there, one
 * record for each call path, so the file is small and is whole at every instant, however the
 * program ends. All processes of a run share one file.
 *
 * The header is followed by records, each a whole number of units. A record's id is its offset in
 * units, and 0 is no record. Units that start with zeros are unused. */
#pragma once

#include <stdint.h>

#define TRACE_MAGIC "GDBEXTTR"
#define TRACE_MAX_BYTES (UINT64_C(4) << 30)

enum { TRACE_VERSION = 1, TRACE_UNIT = 32, TRACE_HEADER_BYTES = 4096, TRACE_IMAGE_BYTES = 4096 };

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t failure; /* the errno of a failure to extend the file */
    uint64_t size;    /* how much has been handed out */
    uint64_t ticks_per_second;
    uint64_t dropped_calls;
    uint64_t spans;         /* how many have been claimed */
    uint64_t shortest_span; /* in ticks: shorter calls may be missing from the timeline */
} TraceHeader;

typedef enum {
    TRACE_UNFINISHED,
    TRACE_PROCESS,
    TRACE_THREAD,
    TRACE_MODULE,
    TRACE_FUNCTION,
    TRACE_CALL,
    TRACE_SPAN,
} TraceKind;

/* `units` is written first and `kind` last. */
typedef struct {
    uint16_t kind, units;
} TraceTag;

typedef struct {
    TraceTag tag;
    uint32_t pid;
    uint64_t exited; /* when it called exit, or 0 */
    char name[16];
} TraceProcess;

typedef struct {
    TraceTag tag;
    uint32_t process, tid;
    uint32_t threads; /* above 1 where threads past the limit share a record */
    char name[16];
    uint64_t last_event;
    uint64_t stack_bytes;
    uint32_t deepest_call; /* the one that reached stack_bytes */
    uint32_t max_depth;
} TraceThread;

typedef struct {
    TraceTag tag;
    uint16_t image_size; /* without a build ID, the module's first page follows the path's NUL */
    uint8_t build_id_size, build_id[64];
    char path[];
} TraceModule;

typedef struct {
    TraceTag tag;
    uint32_t module; /* if 0, `offset` is an address */
    uint64_t offset;
    uint32_t frame_bytes;      /* 0 if it only ran inlined */
    uint32_t level, max_level; /* how many of its calls are open: now, and at most */
} TraceFunction;

/* The calls of one function from one place, under one call path. */
typedef struct {
    TraceTag tag;
    /* 0, or an earlier call. Past the limit on paths it is the calling function instead. */
    uint32_t parent;
    uint32_t function;
    uint32_t site_module;
    uint64_t site_offset; /* as RingCall.site */
    uint64_t count;
    uint64_t ticks;           /* of the calls that have ended */
    uint64_t outermost_ticks; /* of those that were not within another call of the function */
    uint64_t open_since;      /* the start of the call that has not ended, or 0 */
    uint32_t open_thread;
    uint32_t inlined;
} TraceCall;

/* One call on the timeline. */
typedef struct {
    TraceTag tag;
    uint32_t call, thread;
    uint64_t start, ticks;
} TraceSpan;
