/* An ELF file in memory with chosen sections, to show libdw what it cannot read where it lies. */
#pragma once

#include "base/reader.h"

enum { NAMED_SECTIONS_MAX = 5, SECTION_NAME_SIZE = 32 };

typedef struct {
    const char *name;
    Reader content;
} NamedSection;

/* Returns its descriptor, or -1. */
int file_of_sections(const NamedSection *sections, size_t count);
