/* What x86-64 and i386 share, above all their decoder. arch.h describes the callbacks. */
#pragma once

#include "arch/arch.h"

/* x86 cannot be decoded backwards. Longer forms come first, as they match less often by chance. */
#define X86_TRANSFER_LENGTHS                                                                       \
    {                                                                                              \
        5, 6, 7, 2, 3, 4                                                                           \
    }

Instruction x86_decode(const Arch *arch, Reader code, uint64_t address);
Accesses x86_accesses(const Arch *arch, Reader code, const Registers *registers);
void x86_emulate(Machine *machine, Reader code, const Instruction *instruction);
bool x86_64_track_constants(Reader code, uint64_t address, Constant *registers);
bool x86_64_refers_to(Reader code, uint64_t distance);
Signal x86_fault(uint64_t trap, uint64_t address, uint64_t pc);
