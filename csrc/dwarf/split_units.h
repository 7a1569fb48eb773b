/* Split units, from a .dwo or a .dwp file anywhere. libdw by itself opens only a .dwo, and only at
 * the path that the compiler recorded. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"

typedef struct {
    uint64_t id;
    const char *name, *folder; /* as recorded; either may be NULL */
} SplitName;

/* Links a skeleton unit to its split unit. False if that cannot be found. */
typedef bool SplitUnitFinder(void *context, Dwarf_Die *skeleton, Dwarf_Die *split);

bool split_name_of(Dwarf_Die *skeleton, SplitName *name);
bool split_file_holds(const char *path, uint64_t id);
/* Links `skeleton`, which is in `owner`, to its unit in `file`, if that holds it. */
bool split_link(ElfFile *owner, Dwarf_Die *skeleton, ElfFile *file, Dwarf_Die *split);
