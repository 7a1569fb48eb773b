/* One build of one module: the files found for it, and what they say about an offset. */
#pragma once

#include "dump/dump.h"
#include "dwarf/answer_table.h"
#include "dwarf/index.h"
#include "elf/go_table.h"
#include "elf/symtab.h"
#include "find/address_cache.h"
#include "find/usage.h"

typedef struct Session Session;

/* How sure it is that the files are the module's. */
typedef enum {
    MATCH_NONE,
    MATCH_BUILD_ID,
    MATCH_FIRST_PAGE, /* it has no build ID */
    MATCH_LAYOUT,     /* the dump lacks its header */
    MATCH_NAME,       /* there is no dump: the user named the file */
} Match;

/* A file that could not be read or downloaded; see failures.h. */
typedef struct {
    const char *place, *cause; /* a server's `place` includes the cause */
    bool may_pass;             /* a retry may succeed, unlike with damage or a lack of permission */
    bool is_guess;             /* the place may not hold a file of this build at all */
} Failure;

typedef struct {
    Session *session;
    Arena arena;
    BuildId build_id;
    const char *name;
    Match match;
    uint64_t fixed_start; /* see match.h */
    ElfFile *code;        /* has the machine code and .eh_frame */
    ElfFile *debug;       /* has DWARF, or else the best symbol table; may be the same file */
    ElfFile *mini;        /* MiniDebugInfo */
    ElfFile *shared;      /* the dwz file */
    Strings tried;        /* the places where they were looked for */
    Strings lacking;      /* dwz and split files that were needed and not found */
    Strings split_files;  /* in pairs: a unit's recorded name, and the file that holds it */
    bool code_settled, debug_settled; /* the servers have answered */
    bool releases_settled;            /* and about its releases too */
    bool is_withheld;                 /* see SymbolOptions */
    bool is_needed;                   /* a job has asked for its best files */
    Failure failure;

    /* Built when first needed. */
    bool symtab_loaded, dwarf_opened, frames_opened, eh_frame_opened, go_opened;
    Symtab symtab;
    const GoTable *go;
    Map go_symbols; /* by their starts */
    DwarfIndex *dwarf;
    RowReader published;
    Dwarf *debug_frame;
    Dwarf_CFI *eh_frame;
    AddressCache cache;
    Map answers;
    Map variables; /* see variables.h */
    Usage *usage;  /* NULL unless the session logs it */
} Binary;

void binary_destroy(Binary *binary);

/* Whether it has both its code and its DWARF, so that no further file is needed. */
bool binary_has_all_files(const Binary *binary);
bool binary_has_dwarf(const Binary *binary);
/* `place` is NULL if nothing failed, or if every needed file was found elsewhere. */
Failure binary_failure(const Binary *binary, bool needs_code);
/* Whether a file in use is damaged, so that answers may be wrong as well as missing. */
bool binary_is_damaged(const Binary *binary);
/* Whether a published piece could not be read or downloaded. */
bool binary_lacks_piece(const Binary *binary);
/* attempt_guard, for work on its files. For its DWARF, see reading.h. */
void binary_guard(const Binary *binary, void (*work)(void *context), void *context);
/* "dwarf", "gopclntab", "symtab" or "none". */
const char *binary_symbols(Binary *binary);
/* The file that names come from, or NULL. */
const ElfFile *binary_names_file(const Binary *binary);

/* These use only the files found so far; search.h has the downloads. */
const GoTable *binary_go_table(Binary *binary); /* or NULL */
const Symbol *binary_function_at(Binary *binary, uint64_t offset);
/* elf_file_read from its code, which must have been found. Notes damage where it meets any. */
size_t binary_read_code(Binary *binary, uint64_t offset, void *buffer, size_t size);
bool binary_symbol(const Binary *binary, const char *name, uint64_t *offset);
/* The call-frame information for an offset, for the caller to free; or NULL. */
Dwarf_Frame *binary_frame_at(Binary *binary, uint64_t offset);
/* Call after a file is added, to drop what was built without it. */
void binary_files_changed(Binary *binary);
