/* Opens DWARF at a fraction of libdw's own cost. libdw inflates every debug section, one after
 * another, with zlib. Here only those asked for are inflated, side by side, with libdeflate or
 * zstd, and the rest are hidden from it.
 *
 * Open and use a Dwarf or a Dwarf_CFI only within attempt_guard. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"

typedef enum {
    DWARF_FOR_NAMES,     /* functions, files and lines */
    DWARF_FOR_ADDRESSES, /* .debug_aranges alone */
    DWARF_FOR_LOCATIONS, /* the location lists alone */
    DWARF_FOR_COPYING,   /* every debug section */
    DWARF_FOR_UNWINDING  /* .debug_frame alone */
} DwarfPurpose;

/* Makes the sections for this purpose readable in place. */
void inflate_sections(ElfFile *file, DwarfPurpose purpose);
/* The same for names, but a large .debug_info becomes sparse. With pieces, any section may.
 * `expected` has the sorted offsets whose units are filled in at once. */
void inflate_sparingly(ElfFile *file, const Addresses *expected);

enum { DEBUG_KIND_SIZE = 32 };
/* Whether names or locations need the section. `kind` gets "loc" for .debug_loc, and so on. */
bool is_read_for_lookups(const ElfFile *file, Elf_Scn *section, char kind[DEBUG_KIND_SIZE]);
/* The content of an inflated section, by a name such as "loc" for .debug_loc or .debug_loc.dwo. */
Reader debug_section(Elf *elf, const char *kind);
/* NULL if the file has nothing for this purpose. End it with dwarf_end, before the file. */
Dwarf *dwarf_open(ElfFile *file, DwarfPurpose purpose);
/* For a Dwarf that libdw opened itself. Its default handler exits when memory runs out. */
Dwarf *with_memory_handler(Dwarf *dwarf);
/* NULL if the file has no .eh_frame. End it with dwarf_cfi_end, before the file. */
Dwarf_CFI *eh_frame_open(ElfFile *file);
