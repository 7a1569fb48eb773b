/* The call tracer's memory in a running program, and how others find it.
 *
 * The module that holds the tracer has an ELF note which gives the distance to its RingRoot. Notes
 * lie in a module's first page, which every core keeps, and they survive stripping and static
 * linking. The root leads to everything else. Only 64-bit programs are traced. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_NOTE_OWNER "gdbext"
#define RING_NOTE_TYPE 1 /* the content is an int32_t: the root's address less its own */
#define RING_MAGIC UINT64_C(0x676e697274786267)

enum {
    RING_VERSION = 1,
    RING_DEPTH_BITS = 24,
    RING_MAX_DEPTH = (1 << 22) - 1,
    RING_MAX_CALLS = 1 << 20,
    RING_MAX_THREADS = 1 << 17,
    RING_UNLOADS = 64,
    RING_KEPT_FRAMES = 4096, /* readers want no more of a shadow stack than its innermost frames */
};

/* A thread's position is one word, so that one instruction moves it: the number of calls so far,
 * which may wrap, above the depth of the shadow stack. */
#define RING_ONE_CALL (UINT64_C(1) << RING_DEPTH_BITS)

static inline uint32_t ring_depth(uint64_t position)
{
    return (uint32_t)(position & (RING_ONE_CALL - 1));
}

static inline uint64_t ring_sequence(uint64_t position)
{
    return position >> RING_DEPTH_BITS;
}

/* A function's entry. Returns are not recorded: the next call's depth implies them. */
typedef struct {
    uint64_t function;
    uint64_t site;    /* the return address; if inlined, an address within the inlined body */
    uint32_t unloads; /* RingRoot.unloads at the time */
    uint32_t inlined;
    uint64_t position; /* just after the call; written last, so it tells a whole entry */
} RingCall;

/* A call that has not returned. A frame stays as it is after its return, until the next call. */
typedef struct {
    uint64_t function;
    uint64_t return_address; /* of an inlined function, that of the one which holds it */
    uint64_t body, sp;       /* where the function called the entry hook */
    uint32_t inlined;
    uint32_t level; /* this and the rest serve trace files only */
    uint64_t path, started, stack_bytes;
} RingFrame;

typedef struct {
    uint64_t position;
    uint64_t frames;   /* RingFrame[]: the frame of depth N has index N; index 0 is no call */
    uint64_t calls;    /* RingCall[capacity]: call N has index N % capacity */
    uint32_t capacity; /* a power of two */
    uint32_t tid;      /* 0 if unused. It stays after the thread's end, until the ring is reused. */
    uint64_t serial;  /* rises with each new thread: of two rings with one tid, the later is live */
    uint64_t dropped; /* calls for which the shadow stack had no room */
    uint64_t next;    /* RingThread, or 0 */
} RingThread;

typedef struct {
    uint64_t start, end;
    uint8_t build_id_size, build_id[64];
    char path[431];
} RingModule;

typedef struct {
    uint64_t magic;
    uint32_t version;
    uint32_t unloads;  /* how many modules dlclose has unmapped */
    uint64_t threads;  /* RingThread, or 0 */
    uint64_t unloaded; /* RingModule[RING_UNLOADS], or 0: unload N has index N % RING_UNLOADS */
    uint64_t forgotten_start, forgotten_end; /* spans all modules that fell out of `unloaded` */
} RingRoot;

/* The functions below allocate nothing, take no lock and touch the program's memory only through
 * `read`, so they serve a signal handler as well as a reader of cores. */
typedef struct {
    bool (*read)(void *context, uint64_t address, void *buffer, size_t size); /* all or nothing */
    void *context;
} RingMemory;

/* The address of the root in the module whose ELF header is at `module_start`, or 0 if the module
 * holds no tracer that has run. Ask it of every module. The caller checks `root->version`. */
uint64_t ring_find_root(const RingMemory *memory, uint64_t module_start, RingRoot *root);

/* The depth of the outermost frame that readers want. */
static inline uint32_t ring_first_kept_frame(uint32_t depth)
{
    return depth > RING_KEPT_FRAMES ? depth - RING_KEPT_FRAMES + 1 : 1;
}

/* Calls `keep` with each range that a slim core needs for the rings of the module at
 * `module_start`, besides that module's first page. Ask it of every module. */
typedef void RingKeep(void *context, uint64_t address, uint64_t size);
void ring_each_range(const RingMemory *memory, uint64_t module_start, RingKeep *keep,
                     void *context);
