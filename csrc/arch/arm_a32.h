/* Decodes the ARM instruction set, whose instructions all have 32 bits. */
#pragma once

#include "arch/risc.h"

Meaning arm_meaning(Reader code, uint64_t address);
