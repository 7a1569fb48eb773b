/* How likely each contender is to be the call that led into a gap.
 *
 * Evidence is counted in bits: each doubles the odds. The figures are rounded from a fit to cores
 * with known stacks, and the `missing_files` benchmark judges them. */
#pragma once

#include "unwind/contenders.h"
#include "unwind/frame_records.h"

enum { PROOF = 12 };

typedef struct {
    Gap *gap;
    const Contenders *contenders;
    RecordChain records;
} Scene;

/* Against the other calls of its tree. */
int bits_for_entry(const Scene *scene, const Contender *contender);

bool is_proven(const Scene *scene, const Contender *contender);
/* Whether it cannot have led to the gap's frame, short of oddities such as a replaced malloc. */
bool is_implausible(const Scene *scene, const Contender *contender);
/* In bits: how much larger than most the frame must be that its call made. */
int excess_of_frame(const Scene *scene, const Contender *contender);

static inline int doublings(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

static inline const Module *module_at(const Scene *scene, uint64_t address)
{
    return dump_module_at(scene->gap->dump, address);
}
/* It is a throw, and the gap's frame is the C++ library's call of the program. */
bool runs_terminate_handler(const Scene *scene, const Contender *contender);
/* It is a call of raise, right above the system call in which the process died. */
bool raises_fatal_signal(const Scene *scene, const Contender *contender);
