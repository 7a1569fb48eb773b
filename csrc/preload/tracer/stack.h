/* Keeps the shadow stack in step with the real one. longjmp, and exceptions in code from clang, end
 * calls without the exit hook; the stack pointer reveals that. Compilers also call the hooks for
 * inlined functions, which share the frame and return address of the function that they are in. */
#pragma once

#include "preload/tracer/tracer.h"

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
