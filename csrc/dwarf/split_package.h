/* The index of a .dwp file, as in section 7.3.5 of DWARF 5. */
#pragma once

#include "elf/elf_file.h"

typedef struct {
    Reader table; /* has no bytes if the file is no package, and fails if it is damaged */
    uint64_t version, columns, rows;
    uint64_t slots; /* 0 if the header is damaged */
} PackageIndex;

/* The file's sections must have been inflated. */
PackageIndex package_index_of(const ElfFile *file);
/* Whether every row can be found by an ID. */
bool package_index_is_sound(PackageIndex *index);
/* The row of the unit in a slot, counted from 1, and its ID. 0 if the slot is empty. */
uint64_t package_row(PackageIndex *index, uint64_t slot, uint64_t *id);
/* The DW_SECT_ number of a column's section. */
uint64_t package_column_kind(PackageIndex *index, uint64_t column);
/* A unit's share of a column's section. Has failed if the index is damaged. */
Reader package_share(PackageIndex *index, uint64_t row, uint64_t column, Reader section);
