/* Walks a thread's stack from the context of a signal. */
#pragma once

#include "preload/handler/cfi.h"
#include "preload/handler/maps.h"

enum { MAX_FRAMES = 1 << 22, CACHED_RULES = 509 };

typedef struct {
    uintptr_t pc, sp;
    bool exact; /* else the pc is a return address */
    bool by_frame_pointer;
    bool signal_frame;
} Frame;

typedef enum { STOP_NONE, STOP_OUTERMOST, STOP_NO_RULE, STOP_BAD_MEMORY, STOP_LIMIT } Stop;

/* Zeroed, it is ready for any number of stacks, one after another. */
typedef struct {
    Maps *maps;
    Frame frame;
    Registers registers;
    uint32_t known; /* a bit for each register */
    size_t depth, signal_frames;
    Stop stop;

    CfiScratch scratch;
    struct {
        uintptr_t address;
        bool found;
        Rules rules;
    } cache[CACHED_RULES];
} Unwinder;

void unwind_begin(Unwinder *unwinder, Maps *maps, const ucontext_t *context);
/* Gives the next frame, innermost first. After the last, `stop` says why there is no more. */
bool unwind_next(Unwinder *unwinder, Frame *frame);

/* An address within the frame's instruction. */
static inline uintptr_t frame_address(const Frame *frame)
{
    return frame->exact || frame->signal_frame ? frame->pc : frame->pc - 1;
}
