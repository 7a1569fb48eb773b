#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"
#include "base/text.h"

/* DWARF has no links to parents, so they are found by descending from the unit. This caches the
 * children of each scope visited. Zeroed, it is empty. */
typedef struct {
    Map children;
    Map name_hashes; /* for identity.c, by the addresses of symbols and entries */
} Lineage;

void lineage_free(Lineage *lineage);

/* Appends the demangled, qualified name of a function or an inlined call, if it has one. `symbol`
 * is the ELF symbol at its code, or NULL. */
void dwarf_function_name(Lineage *lineage, Dwarf_Die *function, const char *symbol, Text *name);

/* An entry's own attributes. */
bool dwarf_flag(Dwarf_Die *die, unsigned name);
uint64_t dwarf_number(Dwarf_Die *die, unsigned name, uint64_t otherwise);

/* These look through a function's abstract instance to its declaration, which is the entry that
 * stands within its namespace or class. The names may be NULL. */
Dwarf_Die dwarf_declaration_of(Dwarf_Die die);
Dwarf_Die dwarf_holder_of(Dwarf_Die die,
                          unsigned name); /* the first with that attribute, or the last */
const char *dwarf_own_name(const Dwarf_Die *die);
const char *dwarf_linkage_name(const Dwarf_Die *die);

/* The entry whose `addr` this is. False if that lies outside of the neighbour's unit. */
bool dwarf_entry_at(const Dwarf_Die *neighbour, void *address, Dwarf_Die *entry);
/* Follows a reference, also into the shared file of `dwz --dwarf-5`. */
bool dwarf_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target);

/* C has no scopes to qualify a name with, or to find functions in. */
bool dwarf_unit_is_c(Dwarf_Die *unit);

/* A section may be sparse. So take strings with dwarf_text or the functions for names, follow
 * references with dwarf_follow, and call dwarf_need_unit before going from a root to its children.
 */
const char *dwarf_text(Dwarf_Die *die, unsigned name); /* NULL if it has none */
void dwarf_need_unit(const Dwarf_Die *entry);
