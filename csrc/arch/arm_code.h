/* The two instruction sets of 32-bit ARM. */
#pragma once

#include "arch/risc.h"

enum { ARM_THUMB_FP = 7, ARM_FP = 11, ARM_IP, ARM_SP, ARM_LR, ARM_PC };

Meaning arm_meaning(Reader code, uint64_t address);
Meaning thumb_meaning(Reader code, uint64_t address);
/* Judges the word at `position` in `code` by the words around it. */
bool looks_like_thumb(Reader code, size_t position);
