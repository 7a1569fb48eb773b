/* What the loader puts in a file's pointers, for dumps that lack the module's data. */
#pragma once

#include "symbols/elf_file.h"

typedef struct {
    const char *symbol; /* NULL unless a relocation names one */
    uint64_t offset;    /* else where it points, from the module's start; 0 if unknown */
} Pointee;

Pointee elf_file_pointee(const ElfFile *file, uint64_t offset);
