/* Where a call or a jump leads, through the PLT and the offset table. */
#pragma once

#include "unwind/instruction.h"

/* 0 if that is decided at run time. */
uint64_t destination_of(Process *process, const Instruction *transfer);
/* The symbol that it goes through the offset table for, or NULL. */
const char *import_called(Process *process, const Instruction *transfer);
/* A slot that is not bound yet leads back into the PLT, and from there to the loader. Returns where
 * in the loader, or 0 if `destination` is no such code. */
uint64_t lazy_binder(Process *process, uint64_t destination);
/* The slot of the jump at `address` in a PLT, or 0. */
uint64_t stub_slot(Process *process, uint64_t address, const Instruction *jump);
