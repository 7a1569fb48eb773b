/* Writing to a loaded library's file, as `cp` does, changes the process's memory at once: the code
 * is the new file's, and the data loses its relocations. */
#pragma once

#include "dump/link_map.h"

/* Marks the libraries that show this, and drops what their headers say, which is of the new file.
 * Call it while each module's `dynamic` is still that of its headers. */
void find_overwritten(Dump *dump, const LinkMap *loaded);
