#pragma once

#include "dump/dump.h"

/* Fills in dump->modules and dump->executable from the mappings, the ELF headers in memory and the
 * loader's link map: whichever of them the dump has. */
MUST_USE bool find_modules(Dump *dump, Error *error);
/* Sets the name too; both are NULL when memory runs out. */
void module_set_path(Dump *dump, Module *module, const char *path);
/* Without program headers, a module is the run of one file's mappings from `start` on. Sets its
 * end, to 0 if there is no mapping, and returns whether the dump shows code among them. */
bool module_from_mappings(const Dump *dump, uint64_t start, Module *module);
