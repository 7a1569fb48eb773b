#pragma once

#include "dump/dump.h"

enum { VDSO_MAX = 1 << 20 };

/* Fills in dump->modules and dump->executable from the mappings, the ELF headers in memory and the
 * loader's link map: whichever of them the dump has. */
MUST_USE bool find_modules(Dump *dump, Error *error);
/* Sets the name too; both are NULL when memory runs out. */
void module_set_path(Dump *dump, Module *module, const char *path);
