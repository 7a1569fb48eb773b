/* The stack above a frame in missing code, and what it says of a call that may have led there. */
#pragma once

#include "unwind/exits.h"

enum { SMALL_FRAME = 56, TINY_FUNCTION = 64 };

/* A word on the stack that points into missing code: a return address, live or stale, or a function
 * pointer. */
typedef struct {
    uint64_t slot, address;
} Footprint;

typedef struct {
    Unwinder *unwinder;
    Dump *dump;
    const Cursor *frame;
    const Module *module; /* the frame's */
    bool called_back;     /* the frame has called code outside the runtime's libraries */
    Range range;          /* what is searched */
    bool is_own_stack;    /* the thread's, and not a coroutine's or a signal handler's */
    bool reaches_top;     /* the range is all that is left of it */
    uint64_t searched;
    VEC(Footprint) code_words, footprints; /* pointers into any code, and into missing code */
} Gap;

/* A thread's stack ends below its descriptor, and the main thread's below the start-up data. 0 if
 * `sp` is on neither. */
uint64_t top_of_own_stack(const Unwinder *unwinder, uint64_t sp);

Gap gap_above(Unwinder *unwinder, const Cursor *frame, bool called_back);
void gap_free(Gap *gap);

/* The pointers into any code, in order. False if there is no such one below `end`. */
bool nth_code_word(Gap *gap, size_t index, uint64_t end, Footprint *found);

/* Whether a call has pushed the word in `slot`, and nothing has been pushed since. */
bool is_just_pushed(const Gap *gap, uint64_t slot);

/* The last footprint below `slot` that is aligned like it, as return addresses are. Where there is
 * none, that of the gap's own frame. */
Footprint footprint_below(Gap *gap, uint64_t slot);

/* Whether every footprint from `slot` to the stack's top is in the C or C++ library. */
bool has_only_runtime_above(Gap *gap, uint64_t slot);

/* Whether the gap's own frame is in a system call. */
bool is_asleep(const Gap *gap);

/* Whether a function that a call may have gone to is seen to be running. */
typedef enum {
    FIT_NONE,    /* it cannot have led to this gap */
    FIT_UNSEEN,  /* it may have left by a tail call */
    FIT_SEEN,    /* a footprint below the call is in it */
    FIT_RUNNING, /* the gap's own frame is, which is alive for certain */
} Fit;

/* The best among the exits of the call whose return address is in `slot`. */
Fit gap_fit(Gap *gap, uint64_t slot, const Exits *exits);
/* Judges a call through a pointer by the function running just below it, if that is known:
 * FIT_RUNNING for one such as nanosleep or __cxa_pure_virtual, FIT_SEEN for one such as malloc. */
Fit fit_of_pointer(Gap *gap, uint64_t slot);
/* True if its return address is at the top of the stack, its symbol is still unbound, or it goes to
 * a function such as abort. */
bool cannot_have_returned(Gap *gap, uint64_t slot, const Exits *exits);
/* Whether one of the exits is known to be a function such as qsort. */
bool asks_c_library_to_call_back(const Gap *gap, const Exits *exits);
/* Whether the frame is one with which threads begin. */
bool begins_thread(Unwinder *unwinder, const Cursor *frame);
/* For a frame in missing code: whether it and all above it are the runtime's, starting a thread. */
bool is_at_thread_start(Unwinder *unwinder, const Cursor *frame);
