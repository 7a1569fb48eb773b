/* Debug sections from a file's pieces. */
#pragma once

#include "elf/elf_file.h"

/* How pieces hold a section of this kind, such as "str". Code that reads a sparse one must call
 * sparse_need first. */
PartKind part_kind_for(const char *kind);

/* NULL if the pieces lack that section. */
const PiecePart *published_part(const ElfFile *file, Elf_Scn *section);
/* Adds the blocks that published_section will read. */
void list_opening_blocks(const ElfFile *file, const PiecePart *part, Addresses *blocks);
/* Lives as long as the file. NULL when memory runs out. A failure is noted in the pieces. */
SparseSection *published_section(ElfFile *file, const PiecePart *part);
