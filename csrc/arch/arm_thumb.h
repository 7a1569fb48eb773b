/* Decodes Thumb and Thumb-2. */
#pragma once

#include "arch/risc.h"

Meaning thumb_meaning(Reader code, uint64_t address);
