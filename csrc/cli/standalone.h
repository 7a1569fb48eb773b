/* The executable of `make static`, which has no Python or helper beside it. */
#pragma once

#include "cli/arguments.h"

#ifdef GDBEXT_STANDALONE
enum { IS_STANDALONE = true };
#else
enum { IS_STANDALONE = false };
#endif

#define STANDALONE_COMMANDS "report, modules, symbolize, slim and heap"
#define FULL_INSTALLATION "install gdbext's wheel or Debian package"

/* A plain form of the help that Python gives. `syntax` is NULL for that of `gdbext` itself. */
void standalone_help(const char *called_as, const Syntax *syntax, Text *help);
