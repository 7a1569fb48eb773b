/* Finds the ELF files under a path by content, and tells from their headers what each holds. */
#pragma once

#include "base/arena.h"
#include "base/progress.h"
#include "base/vec.h"
#include "io/elf_headers.h"

typedef enum {
    CONTENT_NONE,       /* not ELF, or a core dump */
    CONTENT_PROGRAM,    /* an executable or a shared library */
    CONTENT_MODULE,     /* relocatable, with a build ID: a kernel module */
    CONTENT_OBJECT,     /* relocatable, without one */
    CONTENT_DEBUG,      /* debug information without code: a separate debug file, a dwz file */
    CONTENT_SPLIT,      /* a .dwo or a .dwp */
    CONTENT_DAMAGED,    /* ELF, but cut short or malformed */
    CONTENT_UNREADABLE, /* a file or a folder that could not be opened */
    CONTENT_PACKAGE,    /* by its name, a Debian or RPM package; only inventory_take finds these */
    CONTENT_ARCHIVE,    /* likewise, another archive */
} Content;

typedef struct {
    char *path;
    Content content;
    int error; /* errno, if unreadable */
    bool is_link;
    uint64_t device, inode, size;
    BuildId id;
    bool has_dwarf;      /* units, and so functions and lines */
    bool has_symtab;     /* the full symbol table */
    bool has_debug_data; /* any section that stripping debug information removes */
    bool may_be_split;   /* only the DWARF can say whether it names .dwo files */
    bool has_trailer;    /* bytes were appended, which rewriting the file would lose */
    Range text;          /* the same in every form of one build */
    char *debuglink;
    char *dwz_path;
    BuildId dwz_id;
} InventoryEntry;

typedef VEC(InventoryEntry) Inventory;

/* Fills in all but `path` and `is_link`. */
void inventory_inspect(const char *path, InventoryEntry *entry);
void inventory_entry_free(InventoryEntry *entry);

typedef struct {
    const char *name;
    uint64_t size; /* unpacked */
} SectionSize;
typedef VEC(SectionSize) SectionSizes;

/* The sections that have content and are not loaded. */
MUST_USE bool inventory_unloaded_sections(const char *path, Arena *arena, SectionSizes *sizes,
                                          Error *error);

/* Lists the ELF files at or under `root` in no set order, with the archives, and whatever could not
 * be read. Links to files are followed; links to folders are not, except for `root` itself. */
MUST_USE bool inventory_take(const char *root, Inventory *inventory, Progress *progress,
                             Error *error);
void inventory_free(Inventory *inventory);
