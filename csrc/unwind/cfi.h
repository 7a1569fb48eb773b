/* Call-frame information: libdw finds the rules for an address, and this applies them. */
#pragma once

#include "process/process.h"

typedef struct FrameRules FrameRules;

typedef enum {
    CFI_DONE,
    CFI_OUTERMOST,
    CFI_MEMORY_MISSING,
    CFI_UNUSABLE, /* it needs a register that is unknown */
} CfiResult;

/* NULL if the address has none. */
const FrameRules *cfi_rules_at(Process *process, uint64_t address, Arena *arena);
/* Whether they may be wrong within the function's prologue and epilogue. */
bool cfi_is_only_for_calls(const FrameRules *rules);
bool cfi_is_signal_frame(const FrameRules *rules);
/* Whether the stack is as it was at the function's entry. */
bool cfi_has_no_frame(const Arch *arch, const FrameRules *rules);
/* Whether the caller cannot be found without this register. */
bool cfi_needs_register(const FrameRules *rules, unsigned number);
/* How far above the stack pointer a register is saved, if that is fixed. */
bool cfi_save_offset(const Arch *arch, const FrameRules *rules, unsigned number, uint64_t *offset);
CfiResult cfi_step(Dump *dump, const FrameRules *rules, const Registers *frame, Registers *caller);
