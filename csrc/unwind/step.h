/* From a frame to its caller, by what is known for certain: call-frame information, the kernel's
 * signal frames, and a function's own machine code. */
#pragma once

#include "unwind/code_walk.h"
#include "unwind/site.h"

typedef struct {
    Registers registers;
    Trust trust;
    bool exact, after_gap;
    bool is_unsure;         /* frames in readable code may be lost in the gap too */
    bool is_on_other_stack; /* than the frame that it called */
} Cursor;

/* Can the call before `caller`'s pc have led to `frame`? */
typedef enum {
    LINK_REFUTED,
    LINK_UNCHECKED, /* the caller's code cannot be read */
    LINK_POSSIBLE,  /* the call, or a jump after it, is indirect */
    LINK_PROVEN,
} Link;

Link check_link(Unwinder *unwinder, const Cursor *frame, uint64_t return_address);

typedef enum {
    STEP_DONE,
    STEP_INTERRUPTED, /* done, across a signal frame */
    STEP_OUTERMOST,
    STEP_MEMORY_MISSING,
    STEP_SMASHED,     /* the return address is no such thing; the caller's sp is set all the same */
    STEP_OTHER_STACK, /* the caller is on one, and nothing says where */
    STEP_LINK_LOST,   /* the function has made a call without saving its own return address */
    STEP_UNKNOWN,
} Step;

/* For a language that has its own tables, or switches stacks. STEP_UNKNOWN leaves the frame to the
 * usual means. */
typedef struct RuntimeSteps {
    void *context;
    Step (*step)(void *context, Unwinder *unwinder, const Cursor *frame, Cursor *caller);
} RuntimeSteps;

Step step_exactly(Unwinder *unwinder, const Cursor *frame, Cursor *caller,
                  Interruption *interruption);

/* The same, by the shape that a walk over the code has found. */
bool step_by_shape(Unwinder *unwinder, const FrameShape *shape, const Cursor *frame,
                   Cursor *caller);

/* Of a search for a caller that step_exactly cannot give. */
typedef enum { FOUND, STACK_ENDS, NOT_FOUND } Outcome;

static inline const Site *site_of(Unwinder *unwinder, const Cursor *cursor)
{
    return site_at(unwinder, cursor->registers.pc, cursor->exact);
}

/* An address within the instruction that it is at. */
static inline uint64_t cursor_address(const Cursor *cursor)
{
    return cursor->registers.pc - !cursor->exact;
}

static inline Cursor cursor_at(const Unwinder *unwinder, uint64_t pc, uint64_t sp, Trust trust)
{
    Cursor cursor = {{.pc = pc}, trust};
    register_set(&cursor.registers, unwinder->arch->sp, sp);
    return cursor;
}

/* 0 if unknown. */
static inline uint64_t cursor_fp(const Unwinder *unwinder, const Cursor *cursor)
{
    unsigned fp = unwinder->arch->fp;
    return register_known(&cursor->registers, fp) ? cursor->registers.value[fp] : 0;
}

static inline uint64_t cursor_sp(const Unwinder *unwinder, const Cursor *cursor)
{
    return cursor->registers.value[unwinder->arch->sp];
}

/* Where the return address to this frame is, if calls push it. */
static inline uint64_t return_slot(const Unwinder *unwinder, const Cursor *cursor)
{
    return cursor_sp(unwinder, cursor) - unwinder->arch->word;
}
