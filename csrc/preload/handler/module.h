/* An ELF file that is loaded in this process: its headers, build ID and symbols. */
#pragma once

#include <limits.h>
#include <link.h>

#include "base/reader.h"

#define VDSO_NAME "[vdso]"

typedef struct {
    const ElfW(Sym) * entries;
    size_t count;
    const char *names;
    size_t names_size;
} SymbolTable;

typedef struct {
    uintptr_t start, end, bias;
    const char *path; /* may end in " (deleted)" */
    const ElfW(Phdr) * segments;
    size_t segment_count;
    bool on_stack, is_overwritten;

    /* Read when first needed. */
    bool opened;
    Reader file;
    SymbolTable exported, all;
    uintptr_t eh_frame;
    size_t eh_frame_size;
} Module;

/* False unless an ELF image of this machine's class starts at `start`. */
bool module_init(Module *module, uintptr_t start, const char *path);
/* Notes whether a library's file has been written to, so that its memory holds another build.
 * `dynamic` is where the loader has its dynamic section. */
void module_check_file(Module *module, const Module *program, uintptr_t dynamic);
/* Finds the symbols and .eh_frame. The file on disk is used only if it is the one loaded. */
void module_open(Module *module);
void module_close(Module *module);

size_t module_path_length(const Module *module);
const ElfW(Phdr) * module_segment(const Module *module, uint32_t type);
/* The value of a dynamic tag, or 0. */
uintptr_t module_dynamic(const Module *module, intptr_t tag);
/* The same, for a tag whose value is an address. */
uintptr_t module_dynamic_address(const Module *module, intptr_t tag);
/* A note's content; empty if there is no such note. */
Reader module_note(const Module *module, const char *owner, uint32_t type);

/* The function that holds `address`, or NULL. */
const char *module_function_at(Module *module, uintptr_t address, uintptr_t *start);
/* A symbol that the module exports or imports, or NULL. The file is not read. */
const ElfW(Sym) * module_dynamic_symbol(Module *module, const char *name);
/* The address of a symbol, exported or not, or 0. */
uintptr_t module_symbol_address(Module *module, const char *name);
