/* Finds what one unit only declares: a global variable, or the members of a class. The searches are
 * bounded, so in a very large build they may give up. Use these within attempt_guard. */
#pragma once

#include "dwarf/locations.h"

/* By the variable's address in the file or else by its symbol, either of which may be 0. `unit` is
 * searched first. */
bool find_global(const UnitLocations *unit, uint64_t address, const char *symbol, Dwarf_Die *found);
/* Replaces the declaration of a C++ class with its definition. */
bool find_class(DwarfIndex *index, Dwarf_Die *type);
