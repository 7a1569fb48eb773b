/* Whether a file is the very build that a dump has loaded. */
#pragma once

#include "symbols/binary.h"

/* `vouched`: the user pointed at the file, with --symbols or --sysroot. `dump` may be NULL. */
Match match_file(const ElfFile *file, const Module *module, Dump *dump, bool vouched);
