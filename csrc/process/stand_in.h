/* A small ELF file that takes the place of a system library: the unwind rules, symbols, code and
 * source lines that one report used of it. Slim cores carry them.
 *
 * Nothing vouches for one, so it serves only the dump that it came in, and only where no real file
 * is found. It has no DWARF, which keeps it out of the address cache. */
#pragma once

#include "find/session.h"

#define STAND_IN_ANSWERS ".gdbext.answers"
enum { STAND_IN_PIECES_MAX = 512 };

/* For the caller to destroy. NULL if module->stand_in is unusable. `real` is the module's Binary.
 */
Binary *stand_in_open(const Module *module, const Binary *real);
