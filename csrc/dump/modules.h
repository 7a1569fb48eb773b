#pragma once

#include "dump/dump.h"

/* Fills in dump->modules and dump->executable from the mappings, the ELF headers in memory and the
 * loader's link map: whichever of them the dump has. */
bool find_modules(Dump *dump, Error *error);
