/* Whether an entry, a symbol and a call site, perhaps in another unit, mean the same function. */
#pragma once

#include "dwarf/names.h"

/* Appends text that is the same for a function's definition and its declarations. */
void append_identity(Lineage *lineage, Dwarf_Die *function, Text *identity);
bool has_identity(Lineage *lineage, Dwarf_Die *function, const char *identity);
bool symbol_has_identity(const char *symbol, const char *identity);

/* gcc records no linkage name for a static C++ function, so its overloads' symbols fit it too. */
bool symbol_fits(Lineage *lineage, const char *symbol, Dwarf_Die *function);
