/* A small ELF file that takes the place of a system library: the unwind rules, symbols, code and
 * source lines that one report used of it. Slim cores carry them.
 *
 * Nothing vouches for one, so it serves only the dump that it came in, and only where no real file
 * is found. It has no DWARF, which keeps it out of the address cache. */
#pragma once

#include "find/session.h"

#define STAND_IN_ANSWERS ".gdbext.answers"
enum { STAND_IN_PIECES_MAX = 512 };

/* `code` has the library's code and a Usage; `names`, often the same, has answered for its frames.
 * Leaves `image` empty if nothing was used. False when memory runs out. */
bool stand_in_write(Binary *code, const Binary *names, Text *image);

/* For the caller to destroy. NULL if module->stand_in is unusable. `real` is the module's Binary.
 */
Binary *stand_in_open(const Module *module, const Binary *real);
