/* Functions that were folded into one because their code is the same. Each tool leaves other
 * traces of the function that it dropped:
 *
 *   gcc -O2      a symbol, and an entry with no code or lines
 *   gold --icf   its entry and lines at the shared address, and a symbol unless it is static
 *   lld --icf    a symbol, its lines at the shared address, and its entry at address 0 */
#pragma once

#include "dwarf/index.h"
#include "elf/symtab.h"

/* If the function at `offset` may have twins, replaces `*location` with one that lists them. */
void note_twins(DwarfIndex *index, const Symtab *symtab, uint64_t offset, Location **location);
/* For code without DWARF, where a twin cannot be told from an alias: lists all its symbols. */
void note_aliases(const Symtab *symtab, uint64_t offset, Location *location, Arena *arena);

/* Appends a Visit (answers.h) of the function with this identity; if that is NULL, of the function
 * that dwarf_index_frames gives. `index` may be NULL. False if the result must not be cached. */
bool visit_function(DwarfIndex *index, const Symtab *symtab, uint64_t offset, const char *identity,
                    SplitUnitFinder *find, void *context, Text *record);
