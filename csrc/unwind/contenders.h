/* The frames in readable code above a gap, live or stale. They form trees: if `main` called `setup`
 * and later `run`, the stale frames of `setup` and the live ones of `run` both lead to `main`. */
#pragma once

#include "unwind/gap.h"
#include "unwind/run.h"

typedef struct {
    uint64_t slot; /* of its return address */
    Cursor cursor;
    size_t tree;
    size_t caller; /* its own index if it is the outermost */
    size_t depth;  /* the frames from here to the outermost, both counted */
    bool has_callee;
    bool callee_has_record; /* so a frame pointer that leads here need not be the missing code's */
    const Exits *exits;
    /* How well its exits fit the gap. A call through a pointer also counts the tail calls of its
     * callees here. */
    Fit fit;
} Contender;

typedef struct {
    size_t outermost;
    RunEnd end;
    Cursor beyond;
    uint64_t end_slot; /* where its last frame ends; UINT64_MAX if the stack ends with it */
} Tree;

typedef struct {
    VEC(Contender) all; /* a caller comes before its callees */
    VEC(Tree) trees;
    /* A call that cannot have returned, but whose own callers are overwritten. Else its pc is 0. */
    Cursor stranded;
} Contenders;

/* False when memory runs out. */
bool find_contenders(Gap *gap, Contenders *contenders);
void contenders_free(Contenders *contenders);

/* Whether its call can have led to the gap. */
static inline bool is_candidate(const Contender *contender)
{
    return contender->exits->is_open || contender->exits->is_by_variable ||
           contender->fit != FIT_NONE;
}
