/* ELF symbol tables, sorted once. */
#pragma once

#include "elf/elf_file.h"

typedef struct {
    uint64_t start, end; /* offsets from the module's start */
    const char *name;    /* as the file has it */
    uint8_t binding;
    bool sized;
    bool in_second_set; /* of instructions, as Thumb is */
} Symbol;

typedef VEC(Symbol) Symbols;

typedef struct {
    Symbols functions; /* one for each address */
    Symbols aliases;   /* the others */
} Symtab;

/* `files` may hold NULLs. Uses the first full table among them, and the dynamic ones. */
void symtab_load(Symtab *table, ElfFile *const *files, size_t count);
const Symbol *symtab_function_at(const Symtab *table, uint64_t offset);
/* Appends every name of the function at `offset`, the best first. */
void symtab_names_at(const Symtab *table, uint64_t offset, Strings *names);
/* The symbols whose names start with _ZTV, sorted. */
void symtab_load_vtables(Symbols *symbols, ElfFile *const *files, size_t count);
void symtab_free(Symtab *table);
/* Where the TOC pointer of a processor that has one points. Linkers leave it out of the tables. */
#define TOC_SYMBOL ".TOC."
/* Finds a function or variable by name, in either table. */
bool elf_file_symbol(const ElfFile *file, const char *name, uint64_t *offset);
/* The variable whose bytes include `offset`, and where it starts; or NULL. */
const char *elf_file_variable_at(const ElfFile *file, uint64_t offset, uint64_t *start);
/* Appends the names of the source files that the full table lists. False if it may lack some. */
bool elf_file_list_sources(const ElfFile *file, Strings *sources);
bool elf_file_exports_functions(const ElfFile *file);
