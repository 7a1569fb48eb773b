/* An ELF file on disk or in memory, and whether it has code, symbols or DWARF. */
#pragma once

#include <gelf.h>
#include <time.h>

#include "arch/arch.h"
#include "base/arena.h"
#include "base/vec.h"
#include "io/elf_headers.h"
#include "io/files.h"
#include "pieces/pieces.h"
#include "pieces/sparse.h"

typedef struct {
    Elf *elf;
    Reader bytes;
    BuildId build_id;
    uint64_t link_base; /* the address in the file of what a dump calls offset 0 */
    VEC(GElf_Phdr) loads;
    bool has_code, has_symtab, has_dwarf, has_go;
    struct timespec modified;
    FileStamp stamp;
    const char *damage; /* the first damage found in it, or NULL */
    const char *path;   /* NULL if it is in memory */
    const char *origin; /* the server that it came from, else its path */
    VEC(void *) buffers;
    VEC(SparseSection *) sparse;
    Pieces *pieces; /* or NULL; see outline.h */
    void *mapping;  /* of stamp.size bytes */
} ElfFile;

/* NULL, with errno set, unless it is a whole ELF file. Holds no descriptor. */
ElfFile *elf_file_open(const char *path);
/* For a file that was whole a moment ago, so that its absence is an error. */
ElfFile *elf_file_reopen(const char *path, Error *error);
/* Whether a file that elf_file_open rejects may be a damaged ELF file: it is empty, or starts with
 * zeros or with the ELF magic. */
bool is_elf_wreck(int fd);
ElfFile *elf_file_from_memory(const void *bytes, size_t size);
void elf_file_close(ElfFile *file);

static inline void close_elf_file_at(ElfFile **file)
{
    elf_file_close(*file);
}

/* `what` is a constant, such as "its line table is damaged". Only the first is kept. */
static inline void elf_file_note_damage(ElfFile *file, const char *what)
{
    file->damage = file->damage ?: what;
}

/* Makes a malloc'ed buffer live as long as the file. Frees it and returns false if it cannot. */
bool elf_file_own(ElfFile *file, void *buffer);
/* A section that lives as long as the file, or NULL. */
SparseSection *elf_file_add_sparse(ElfFile *file, size_t size);
/* Gives back the memory of a section's mapped bytes. They can still be read. */
void elf_file_release_pages(const ElfFile *file, const void *bytes, size_t size);
const Arch *elf_file_arch(const ElfFile *file); /* UNKNOWN_ARCH if it is not supported */
const char *elf_section_name(const ElfFile *file, Elf_Scn *section, GElf_Shdr *header);
/* Detects a file whose end was overwritten with zeros: a section's name is empty, or the last
 * section header is. */
bool is_blanked(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, const char *name);
Elf_Scn *elf_file_section(const ElfFile *file, const char *name); /* NULL if it has no content */
Elf_Data *elf_section_data(Elf_Scn *section); /* elf_getdata, which may have to allocate */
Reader elf_file_content(const ElfFile *file, const char *name);
/* Where a section is loaded, from the module's start. False if `file` is NULL or has no such
 * content. */
bool elf_file_section_offset(const ElfFile *file, const char *name, uint64_t *offset);
/* Reads what is loaded at an offset from the module's start, if it cannot change at run time. */
size_t elf_file_read(const ElfFile *file, uint64_t offset, void *buffer, size_t size);

typedef struct {
    const char *path; /* NULL in the shared file itself */
    BuildId id;       /* empty if the section is damaged */
} SharedLink;

/* Parses a .gnu_debugaltlink or .debug_sup section. */
SharedLink shared_link_in(const char *section, Reader content);
/* The path and ID of the file that dwz has moved part of the DWARF to, or NULL. */
const char *elf_file_shared_link(const ElfFile *file, BuildId *id);
/* The symbol file packed in .gnu_debugdata, or NULL. */
ElfFile *elf_file_mini_debug_info(ElfFile *file);
