/* What the loader puts in a file's pointers, for dumps that lack the module's data. */
#pragma once

#include "elf/elf_file.h"

typedef struct {
    const char *symbol; /* NULL unless a relocation names one */
    uint64_t offset;    /* else where it points, from the module's start; 0 if unknown */
} Pointee;

Pointee elf_file_pointee(const ElfFile *file, uint64_t offset);
/* The symbol of a GOT slot. NULL for anything else, even a variable initialised to that address. */
const char *elf_file_import(const ElfFile *file, uint64_t offset);

/* A place that the loader fills with a symbol's address or, if `is_copy`, with its content. */
typedef struct {
    uint64_t offset;
    const char *symbol;
    bool is_copy;
} Reference;

/* To go through them, start with just `file` set. */
typedef struct {
    const ElfFile *file;
    size_t section;
    int index;
    Elf_Data *table, *symbols;
    Reader names;
} Relocations;

bool next_reference(Relocations *all, Reference *found);
/* The next pointer into the file itself that has an addend. Both are addresses in the file. */
bool next_relative(Relocations *all, uint64_t *place, uint64_t *target);
