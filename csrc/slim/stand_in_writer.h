/* Writes a stand-in. Each piece of code is a segment of its own, so that what lies between stays
 * unreadable. */
#pragma once

#include "process/stand_in.h"

/* `code` has the library's code and a Usage; `names`, often the same, has answered for its frames.
 * Leaves `image` empty if nothing was used. False when memory runs out. */
bool stand_in_write(Binary *code, const Binary *names, Text *image);
