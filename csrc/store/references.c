#include "store/references.h"

#include <dwarf.h>

#include "dwarf/checks.h"
#include "dwarf/sections.h"
#include "dwarf/split_units.h"

typedef struct {
    ElfFile *elf;
    Dwarf *dwarf;
} OpenDwarf;

static void close_dwarf(OpenDwarf *file)
{
    dwarf_end(file->dwarf);
    elf_file_close(file->elf);
}

static void open_dwarf(const char *path, OpenDwarf *file)
{
    if (path && (file->elf = elf_file_open(path)))
        file->dwarf = dwarf_open(file->elf, DWARF_FOR_NAMES);
}

static const char *string_of(Dwarf_Die *die, unsigned name, Arena *arena)
{
    Dwarf_Attribute attribute;
    return arena_strdup(arena, dwarf_formstring(dwarf_attr(die, name, &attribute)));
}

static bool add_sources(Dwarf_Die *root, References *references)
{
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(root, &files, &count) != 0)
        return true;
    for (size_t i = 0; i < count; i++) {
        const char *name = dwarf_filesrc(files, i, NULL, NULL);
        /* Before DWARF 5 files count from 1, and libdw fills the gap with this. */
        if (!name || strcmp(name, "???") == 0)
            continue;
        name = arena_strdup(&references->arena, name);
        if (!name || !VEC_PUSH(&references->sources, name))
            return false;
    }
    return true;
}

static bool add_unit(Dwarf_Die *root, uint8_t type, bool with_sources, References *references)
{
    Arena *arena = &references->arena;
    UnitReferences unit = {.first_source = references->sources.count};
    unit.name = string_of(root, DW_AT_name, arena);
    unit.folder = string_of(root, DW_AT_comp_dir, arena);
    SplitName split;
    if (type == DW_UT_skeleton && split_name_of(root, &split)) {
        unit.dwo_id = split.id;
        unit.dwo_name = arena_strdup(arena, split.name);
    }
    if (with_sources && !add_sources(root, references))
        return false;
    unit.source_count = references->sources.count - unit.first_source;
    return VEC_PUSH(&references->units, unit);
}

typedef struct {
    const char *path, *dwz_path;
    bool with_sources, is_whole;
    References *references;
    OpenDwarf shared, file;
} Reading;

static void read_units(void *context)
{
    Reading *reading = context;
    open_dwarf(reading->dwz_path, &reading->shared);
    open_dwarf(reading->path, &reading->file);
    Dwarf *dwarf = reading->file.dwarf;
    if (dwarf && reading->shared.dwarf)
        dwarf_setalt(dwarf, reading->shared.dwarf);
    UnitTables tables = dwarf ? unit_tables_of(reading->file.elf) : (UnitTables){0};
    int status = -1;
    Dwarf_CU *unit = NULL;
    uint8_t type;
    Dwarf_Die root;
    while (dwarf && (status = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, NULL)) == 0) {
        bool has_code = type == DW_UT_compile || type == DW_UT_skeleton;
        if (has_code && (!has_sound_address_tables(&tables, &root) ||
                         !has_sound_string_offsets(&tables, &root) ||
                         !add_unit(&root, type, reading->with_sources, reading->references)))
            return;
    }
    reading->is_whole = status > 0 && !reading->file.elf->damage;
}

bool references_read(const char *path, const char *dwz_path, bool with_sources,
                     References *references, Error *error)
{
    Reading reading = {path, dwz_path, with_sources, .references = references};
    attempt_guard(read_units, &reading, path);
    close_dwarf(&reading.file);
    close_dwarf(&reading.shared);
    return reading.is_whole ||
           FAIL(error, ERROR_DAMAGED, "its DWARF cannot be read; build it again");
}

void references_free(References *references)
{
    arena_free(&references->arena);
    VEC_FREE(&references->units);
    VEC_FREE(&references->sources);
}
