/* Call-frame information: libdw finds the rules for an address, and this applies them. */
#pragma once

#include "symbols/process.h"

typedef struct FrameRules FrameRules;

typedef enum {
    CFI_DONE,
    CFI_OUTERMOST,
    CFI_MEMORY_MISSING,
    CFI_UNUSABLE, /* it needs a register that is unknown */
} CfiResult;

/* NULL if the address has none. */
const FrameRules *cfi_rules_at(Process *process, uint64_t address, Arena *arena);
bool cfi_is_signal_frame(const FrameRules *rules);
CfiResult cfi_step(Dump *dump, const FrameRules *rules, const Registers *frame, Registers *caller);
