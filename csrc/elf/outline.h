/* An outline is an ELF file without its DWARF, as a build's pieces hold it. All else is where it
 * was, and the sections that are left out are marked SHT_NOBITS. The outline of the debug file also
 * leaves out the code. A report reads outlines in place of the files that it would download. */
#pragma once

#include "elf/elf_file.h"

enum { OUTLINE_BLOCK = 1 << 20 };

/* `kind` is PART_NAMES or PART_CODE throughout. */

/* Where the download cache keeps one. False if the path is too long. */
MUST_USE bool outline_path(const char *cache, const BuildId *id, PartKind kind,
                           char path[PATH_MAX]);
bool is_outline(const ElfFile *file); /* which may be NULL */

/* Turns the file's private mapping into its outline, and lists the ranges that belong to that. */
void outline_cut(ElfFile *file, PartKind kind, Ranges *kept);
/* Writes it beside the pieces, unless it is there. False if that or the pieces fail. */
MUST_USE bool outline_write(Pieces *pieces, PartKind kind);

/* For the header of the pieces. It is the same for a file and its outline. */
uint64_t layout_of(const ElfFile *file);
/* Sets file->pieces, if this is a store's debug file or the outline of one, and the pieces beside
 * it were made from it. False for an outline without them, which is of no use and is deleted. */
MUST_USE bool attach_pieces(ElfFile *file);
/* A download may bring the tables of a later publication, such as one that added the code. Switches
 * to those and returns true, unless sections were already read through the old ones. */
bool renew_pieces(ElfFile *file);
