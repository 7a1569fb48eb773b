/* Go's table of functions, .gopclntab, which survives stripping because the runtime needs it. The
 * formats are those of runtime/symtab.go, from Go 1.18 on. Offsets are within the module. */
#pragma once

#include "elf/elf_file.h"

/* The minor versions whose runtime structures are known. */
enum { GO_OLDEST = 18, GO_NEWEST = 26 };

typedef struct {
    char text[48];  /* as in "go1.22.4"; empty if the file does not say */
    unsigned minor; /* 0 unless it is a known one */
} GoVersion;

typedef struct {
    Reader names, units, files, values, functions;
    uint64_t count, text;
    uint8_t quantum; /* instructions are multiples of this many bytes */
    bool has_start_lines;
    /* The rest is set only for a known version. */
    Reader function_data;
    uint64_t types;
    Range data, bss;
} GoTable;

typedef struct {
    uint64_t start, end;
    const char *name;
    bool sets_sp; /* by more than go_frame_size says, as to switch stacks */
    Reader record;
} GoFunction;

typedef struct {
    const char *function, *file;
    uint32_t line, first_line;
} GoPlace;

GoVersion go_version_of(const ElfFile *file);
/* False if the file has none in a known format. The table points into the file. */
bool go_table_open(GoTable *table, const ElfFile *file);

/* False also for the C functions that some linkers list, which have only a name there. */
bool go_function_at(const GoTable *table, uint64_t offset, GoFunction *function);
/* How far sp lies below where it was at the function's entry, or -1. */
int32_t go_frame_size(const GoTable *table, const GoFunction *function, uint64_t offset);
/* Whether the slot of its first argument holds it during the call at `offset`. */
bool go_first_argument_is_live(const GoTable *table, const GoFunction *function, uint64_t offset);
/* Fills in the inlined functions from the innermost out, then the function itself, and returns how
 * many that makes. If there are over `most`, the outer inlined ones are left out. */
size_t go_places_at(const GoTable *table, const GoFunction *function, uint64_t offset,
                    GoPlace *places, size_t most);
