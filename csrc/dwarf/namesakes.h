/* Tells apart functions that share their name and their file's base name, such as `probe` in
 * net/driver.c and in disk/driver.c. */
#pragma once

#include "dwarf/units.h"

/* The last directories of `file`, as few as tell it from the other files of its name that define
 * such a function. NULL if there are none. Invalidates Unit pointers. */
const char *distinguishing_folder(DwarfIndex *index, Dwarf_Die function, const char *file);
