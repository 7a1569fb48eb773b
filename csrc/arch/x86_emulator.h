/* Runs the few x86 instructions that an accessor such as what() is made of. */
#pragma once

#include "arch/arch.h"

void x86_emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction);
