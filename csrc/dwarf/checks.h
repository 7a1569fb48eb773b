/* Finds damage that libdw would read as valid DWARF. In a table of offsets or addresses, a block of
 * zeros names every function after the compiler, or moves it to address 0. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"

/* Notes it in the file if a whole section is blank. Call after inflate_sections. */
void check_debug_sections(ElfFile *file);

/* The sections in which each DWARF 5 unit has a table. Empty, and so unchecked, in a file that
 * awaits relocation or is big-endian. */
typedef struct {
    Reader addresses, ranges, string_offsets;
} UnitTables;

UnitTables unit_tables_of(const ElfFile *file);
/* This reads only the tables' headers, so it can be asked of every unit. */
bool has_sound_address_tables(const UnitTables *tables, Dwarf_Die *root);
bool has_sound_string_offsets(const UnitTables *tables, Dwarf_Die *root);
/* For an entry at address 0: true if that is damage, false if the linker may have dropped its
 * code. */
bool has_lost_its_address(Dwarf_Die *entry, uint64_t first_code);

/* `root` is in a .dwo, and `string_offsets` is all of that unit's table. */
bool is_sound_split_unit(Dwarf_Die *root, Reader string_offsets);
