/* What reading a JIT compiler's output needs to know of a processor. */
#pragma once

#include "arch/arch.h"

/* The size of the field that an absolute relocation fills: 4 or 8, and 0 for any other type. */
unsigned absolute_relocation_size(const Arch *arch, uint64_t type);
/* The bits of an instruction that hold no address, and so are the same in every run. */
uint32_t stable_bits(const Arch *arch, const Instruction *instruction, Reader code);
unsigned int64_alignment(const Arch *arch); /* in a structure */
