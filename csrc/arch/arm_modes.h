/* Tells ARM code from Thumb code where no symbol says which it is. */
#pragma once

#include "arch/risc.h"

/* Judges the word at `position` in `code` by the words around it. */
bool looks_like_thumb(Reader code, size_t position);
