/* Writes an ELF file that has only the given sections. */
#pragma once

#include <libelf.h>

#include "base/reader.h"

typedef struct {
    const char *name;
    Reader content;
} NamedSection;

/* The class, byte order and machine are those of `like`. Returns NULL, or what went wrong. */
const char *write_sections(int fd, const char *path, Elf *like, const NamedSection *sections,
                           size_t count);
/* The same in memory, for libdw to open. Returns a descriptor, or -1. */
int file_of_sections(Elf *like, const NamedSection *sections, size_t count);
