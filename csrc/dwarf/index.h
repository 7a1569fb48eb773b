/* From an offset to functions, inlined calls and lines. Units and functions are indexed when first
 * needed, and each only once. Damage that is met is noted in the ElfFile.
 * Call these within attempt_guard. */
#pragma once

#include "dwarf/answers.h"
#include "dwarf/split_units.h"

typedef struct DwarfIndex DwarfIndex;

/* `shared` is the dwz file, or NULL. `*opened` is NULL if there is no usable DWARF, and is set
 * early, so that it can be closed even if the guard abandons this call. `expected` has
 * the sorted offsets that will be looked up first; of a large file, only the units that are needed
 * stay in memory. With NULL, all do. */
void dwarf_index_open(ElfFile *file, ElfFile *shared, const Addresses *expected,
                      DwarfIndex **opened);
void dwarf_index_close(DwarfIndex *index);
/* Roughly the memory that it has taken so far, libdw's included. */
size_t dwarf_index_size(const DwarfIndex *index);

/* Calls `find` if the unit at `offset` is a skeleton, once for each unit. */
void dwarf_index_link(DwarfIndex *index, uint64_t offset, SplitUnitFinder *find, void *context);
/* Whether dwarf_index_link has failed to find the split unit at `offset`. */
bool dwarf_index_lacks_unit(DwarfIndex *index, uint64_t offset);

/* These return false if part of the debug information is missing, so that the result must not be
 * cached. */

/* `*location` lives as long as the index, and is NULL if no unit covers the offset. Its outermost
 * function is NULL if only the symbol can name it. */
bool dwarf_index_frames(DwarfIndex *index, uint64_t offset, const char *symbol,
                        Location **location);
/* Appends an answer (answers.h), or nothing. */
bool dwarf_index_tail_calls(DwarfIndex *index, uint64_t offset, Text *record);
