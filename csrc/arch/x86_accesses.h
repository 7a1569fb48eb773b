/* What an x86 instruction reads and writes. */
#pragma once

#include "arch/arch.h"

Accesses x86_accesses(const Arch *arch, Reader code, const Registers *registers);
/* The general registers that an instruction unknown to Capstone may write; all, if in doubt. */
uint32_t x86_64_changed_by_unknown(Reader code);
