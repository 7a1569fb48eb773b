/* One unit's line table. libdw's merges all sequences into one list, where the rows of functions
 * that the linker discarded, and left at address 0, mingle with those of real code. */
#pragma once

#include "elf/elf_file.h"

typedef struct {
    Reader lines, strings, line_strings;
    uint64_t first_code; /* anything lower was discarded */
} LineSections;

typedef struct {
    uint64_t address;
    uint32_t file, line;
} LineRow;

typedef struct {
    uint64_t start, end;
    size_t first_row, row_count;
    LineRow opening; /* its first row, even if `rows` has a later one at that address */
} LineSequence;

typedef struct {
    const char *name;
    uint64_t folder;
    const char *path; /* joined when first needed */
} LineFile;

/* Zeroed, it is empty. */
typedef struct {
    const char *unit_folder;
    bool is_damaged;
    Strings folders;
    VEC(LineFile) files;
    VEC(LineRow) rows;
    VEC(LineSequence) sequences;
} LineTable;

/* The file's sections must have been inflated. */
LineSections line_sections_of(const ElfFile *file, uint64_t first_code);
/* False if the table is damaged; what is sound of it is kept. `unit_folder` may be NULL. */
MUST_USE bool line_table_read(LineTable *table, const LineSections *sections, uint64_t offset,
                              const char *unit_folder);
void line_table_free(LineTable *table);

/* These return NULL if there is none. Where the linker has folded functions, each has a sequence;
 * this gives the first, and the next after `previous`. */
const LineSequence *line_table_sequence(const LineTable *table, uint64_t address,
                                        const LineSequence *previous);
const LineRow *line_sequence_row(const LineTable *table, const LineSequence *sequence,
                                 uint64_t address);
const LineRow *line_table_row(const LineTable *table, uint64_t address);
const char *line_table_path(LineTable *table, uint64_t file, Arena *arena);
