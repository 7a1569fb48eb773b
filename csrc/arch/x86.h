/* What x86-64 and i386 share, above all their decoder. arch.h describes the callbacks. */
#pragma once

#include "arch/arch.h"

/* x86 cannot be decoded backwards. Longer forms come first, as they match less often by chance. */
#define X86_TRANSFER_LENGTHS                                                                       \
    {                                                                                              \
        5, 6, 7, 2, 3, 4                                                                           \
    }

int x86_failed_check(const Arch *arch, Reader code);
Instruction x86_decode(const Arch *arch, Reader code, uint64_t address);
bool x86_64_track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers);
bool x86_64_refers_to(Reader code, uint64_t distance);
Signal x86_fault(uint64_t trap, uint64_t address, uint64_t pc);
