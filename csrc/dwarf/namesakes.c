#include "dwarf/namesakes.h"

#include <dwarf.h>

#include "elf/plain_name.h"
#include "elf/symtab.h"
#include "io/paths.h"

static void append_plain_name(DwarfIndex *index, Dwarf_Die *function, Text *name)
{
    AUTO_FREE Text full = {0};
    dwarf_function_name(&index->lineage, function, NULL, &full);
    plain_name(text_string(&full), name);
}

static bool defines_namesake(DwarfIndex *index, Dwarf_Off entry, Dwarf_Die *function)
{
    Unit *unit = unit_of_entry(index, entry);
    if (!unit)
        return false;
    index_unit(index, unit);
    AUTO_FREE Text wanted = {0};
    append_plain_name(index, function, &wanted);
    const char *own = dwarf_own_name(function);
    VEC_EACH (each, &unit->definitions) {
        if (!same_text(dwarf_own_name(each), own) || dwarf_flag(each, DW_AT_declaration))
            continue;
        AUTO_FREE Text name = {0};
        append_plain_name(index, each, &name);
        if (same_text(name.bytes, wanted.bytes))
            return true;
    }
    return false;
}

static void append_source_path(Text *path, const char *folder, const char *name)
{
    AUTO_FREE Text joined = {0};
    text_printf(&joined, "/%s/%s", *name == '/' ? "" : folder ?: "", name);
    append_normal_path(path, text_string(&joined));
}

/* The slash in `own` after which it is told from `other`. What both start with may be the build
 * directory, so /ci/7/driver.c beside /ci/7/disk/driver.c gives the last slash, not that of `7`. */
static size_t distinguishing_start(const Text *own, const Text *other)
{
    size_t common = 0, at = own->size;
    for (size_t i = 0; i < own->size && own->bytes[i] == other->bytes[i]; i++)
        common = own->bytes[i] == '/' ? i : common;
    do
        at--;
    while (at > common && (own->bytes[at] != '/' || ends_with(other->bytes, own->bytes + at)));
    return at;
}

static const char *find_folder(DwarfIndex *index, Dwarf_Die function, const char *file)
{
    AUTO_FREE Text own = {0};
    append_source_path(&own, NULL, file);
    const char *last_slash = strrchr(text_string(&own), '/');
    if (!last_slash)
        return NULL;
    size_t end = (size_t)(last_slash - own.bytes), start = end;
    Dwarf_CU *home = dwarf_declaration_of(function).cu;
    Dwarf_Die die;
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(index->dwarf, at, &at, NULL, NULL, &die, NULL) == 0;) {
        const char *name = dwarf_own_name(&die);
        if (at == home || !name || !same_text(base_name(name), last_slash + 1))
            continue;
        AUTO_FREE Text other = {0};
        append_source_path(&other, dwarf_text(&die, DW_AT_comp_dir), name);
        if (other.size && !same_text(other.bytes, own.bytes) &&
            defines_namesake(index, dwarf_dieoffset(&die), &function))
            start = min_u64(start, distinguishing_start(&own, &other));
    }
    return start < end
               ? arena_printf(&index->arena, "%.*s", (int)(end - start - 1), own.bytes + start + 1)
               : NULL;
}

static uint64_t key_of_name(const char *path)
{
    return hash_bytes(0, base_name(path), strlen(base_name(path)));
}

static void count_source(DwarfIndex *index, const char *path)
{
    uintptr_t count = (uintptr_t)map_get(&index->source_counts, key_of_name(path));
    map_add(&index->source_counts, key_of_name(path), (void *)(count + 1));
}

/* Visiting every unit is slow, so the symbol table serves where it lists the sources. */
static void count_sources(DwarfIndex *index)
{
    AUTO_VEC Strings sources = {0};
    bool is_whole = elf_file_list_sources(index->file, &sources);
    index->sources_counted = true;
    for (size_t i = 0; is_whole && i < sources.count; i++)
        count_source(index, sources.items[i]);
    Dwarf_Die die;
    for (Dwarf_CU *at = NULL;
         !is_whole && dwarf_get_units(index->dwarf, at, &at, NULL, NULL, &die, NULL) == 0;)
        count_source(index, dwarf_own_name(&die) ?: "");
}

const char *distinguishing_folder(DwarfIndex *index, Dwarf_Die function, const char *file)
{
    if (!index->sources_counted)
        count_sources(index);
    if (!file || (uintptr_t)map_get(&index->source_counts, key_of_name(file)) < 2)
        return NULL;
    uint64_t key = hash_word((uintptr_t)dwarf_declaration_of(function).addr, (uintptr_t)file);
    const char *folder = map_get(&index->folders, key);
    if (!folder) {
        folder = find_folder(index, function, file) ?: "";
        map_add(&index->folders, key, folder);
    }
    return *folder ? folder : NULL;
}
