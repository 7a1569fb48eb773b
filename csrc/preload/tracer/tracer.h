/* What the tracer's files share. Names with linkage start with gdbext_, as the static library puts
 * them beside the program's own.
 *
 * The hooks run inside signal handlers, and signal handlers run inside the hooks. So the hot path
 * prepares its change where nothing reads it and commits by replacing the thread's position, which
 * fails if a handler made calls meanwhile. Rare work runs in a quiet section, with signals held.
 * Nothing calls malloc or takes a lock. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "layout/ring.h"
#include "preload/tracer/machine.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { FIRST_FRAMES = 256, FRAME_GROWTHS = 14, RETURN_SLOT_HINTS = 64 };
_Static_assert(FIRST_FRAMES << FRAME_GROWTHS == RING_MAX_DEPTH + 1, "the largest shadow stack");

/* A hook's arguments, and from where it was called. */
typedef struct {
    uint64_t function, return_address, body, sp;
} Event;

/* Serves one thread at a time, and passes to another after that one's end. */
typedef struct {
    RingThread ring;
    struct Profile *profile; /* NULL unless the run is recorded */
    uint32_t max_depth;      /* that `ring.frames` has room for */
    uint32_t growths;
    /* An interrupted hook may still write to an outgrown shadow stack, so each stays mapped. */
    RingFrame *grown_frames[FRAME_GROWTHS];
    /* The latest signal handler that ran on an alternate stack above the thread's own. */
    struct {
        uint64_t depth, sp, stack_start, stack_size;
    } handler;
    uint32_t return_slot_hints[RETURN_SLOT_HINTS];
    RingFrame first_frames[FIRST_FRAMES] __attribute__((aligned(64)));
    RingCall calls[];
} Thread;

/* threads.c */
extern RingRoot gdbext_ring_root;
extern THREAD_LOCAL Thread *gdbext_thread;
uint32_t gdbext_own_tid(void);
Thread *gdbext_attach_thread(void); /* NULL if this call cannot be traced */
bool gdbext_grow_frames(Thread *thread);

/* Read the position first: if the frames move after that, the commit fails. */
HOT RingFrame *frame_at(const Thread *thread, uint64_t position)
{
    IN_ORDER();
    return (RingFrame *)LOAD(thread->ring.frames) + ring_depth(position);
}

/* hooks.c */
void gdbext_end_all_calls(Thread *thread);

/* stack.c */
typedef struct {
    uint32_t depth; /* of the innermost frame that is still alive */
    bool inlined;
} Placement;
Placement gdbext_place_entry(Thread *thread, const RingFrame *frames, uint32_t depth,
                             const Event *entry);
uint32_t gdbext_place_exit(const RingFrame *frames, uint32_t depth, const Event *exit);
uint64_t gdbext_frame_bytes(const RingFrame *caller, const Event *entry);
bool gdbext_changed_stacks(const RingFrame *caller, const Event *entry);

/* Whether `caller` itself made the call, with no arguments on the stack. It is the usual case, and
 * proves that no longjmp or exception has ended `caller`. */
HOT bool called_directly(const RingFrame *caller, const Event *entry)
{
    /* Further away, the caller may be on a stack that has been unmapped. */
    uint64_t near = CALL_PUSHES_RETURN_ADDRESS ? 4096 : 65536;
    return caller->sp - entry->sp - 1 < near &&
           (!CALL_PUSHES_RETURN_ADDRESS ||
            *(const uint64_t *)(caller->sp - 8) == entry->return_address);
}

/* modules.c */
typedef struct {
    uint64_t start, end;
    const uint8_t *build_id;
    uint8_t build_id_size;
    const char *name; /* as the loader has it: empty for the program, and perhaps relative */
} LoadedModule;
bool gdbext_module_at(uint64_t address, LoadedModule *module);
void gdbext_module_path(const LoadedModule *module, char *path, size_t size);

/* system.c */
typedef struct {
    uint64_t signals;
    Thread *thread;
    int error;
} Quiet;
/* Within a quiet section the hooks do nothing, as the program may have replaced any function of
 * libc with an instrumented one. errno is kept. Sections do not nest. */
extern THREAD_LOCAL bool gdbext_is_quiet;
Quiet gdbext_begin_quiet(void);
void gdbext_end_quiet(const Quiet *quiet);
#define QUIET __attribute__((cleanup(gdbext_end_quiet)))
void *gdbext_map(size_t size); /* zeroed, or NULL */
void *gdbext_map_file(int fd, uint64_t offset, size_t size);

typedef struct {
    uint32_t ring_calls;
    uint64_t max_paths, max_spans;
    char trace_path[PATH_MAX]; /* empty if the run is not recorded */
} Settings;
const Settings *gdbext_settings(void); /* NULL until libc has the environment */
