/* From an offset to functions, inlined calls and lines. Units and functions are indexed when first
 * needed, and each only once. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/answers.h"
#include "symbols/elf_file.h"

typedef struct DwarfIndex DwarfIndex;

/* Links a skeleton unit to its split unit. False if that cannot be found. */
typedef bool SplitUnitFinder(void *context, Dwarf_Die *skeleton, Dwarf_Die *split);

/* `shared` is the dwz file, or NULL. Returns NULL if there is no usable DWARF. */
DwarfIndex *dwarf_index_open(ElfFile *file, ElfFile *shared);
void dwarf_index_close(DwarfIndex *index);

/* Calls `find` if the unit at `offset` is a skeleton, once for each unit. */
void dwarf_index_link(DwarfIndex *index, uint64_t offset, SplitUnitFinder *find, void *context);

/* These append an answer (answers.h), or nothing. They return false if part of the debug
 * information is missing, so that a later run might know better. */
bool dwarf_index_frames(DwarfIndex *index, uint64_t offset, const char *symbol, Text *record);
bool dwarf_index_tail_calls(DwarfIndex *index, uint64_t offset, Text *record);
