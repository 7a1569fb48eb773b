#include "store/split_export.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/map.h"
#include "base/reader.h"
#include "base/text.h"
#include "dwarf/checks.h"
#include "dwarf/sections.h"
#include "dwarf/split_package.h"
#include "elf/section_file.h"

typedef VEC(NamedSection) UnitSections;

typedef struct {
    ElfFile *source; /* NULL if it is not ELF */
    UnitSections sections;
    PackageIndex index;
} SplitFile;

static Reader section_named(const SplitFile *file, const char *name)
{
    VEC_EACH (section, &file->sections) {
        if (same_text(section->name, name))
            return section->content;
    }
    return (Reader){0};
}

static void split_close(SplitFile *file)
{
    VEC_FREE(&file->sections);
    elf_file_close(file->source);
}

/* False when memory runs out. */
static bool split_open(const char *path, SplitFile *file)
{
    file->source = elf_file_open(path);
    if (!file->source)
        return true;
    inflate_sections(file->source, DWARF_FOR_COPYING);
    for (Elf_Scn *at = NULL; (at = elf_nextscn(file->source->elf, at));) {
        GElf_Shdr header;
        const char *name = elf_section_name(file->source, at, &header);
        if (!starts_with(name, ".debug_") || header.sh_type == SHT_NOBITS ||
            !ends_with(name, ".dwo"))
            continue;
        Elf_Data *data = elf_section_data(at);
        if (data && data->d_buf &&
            !VEC_PUSH(&file->sections,
                      (NamedSection){name, reader_over(data->d_buf, data->d_size)}))
            return false;
    }
    file->index = package_index_of(file->source);
    return true;
}

/* gcc puts each type unit in its own .debug_info.dwo section, before the compile unit's, and libdw
 * reads only the first. */
static void hide_type_units(ElfFile *source)
{
    Elf_Scn *earlier = NULL;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(source->elf, at));) {
        GElf_Shdr header;
        if (!same_text(elf_section_name(source, at, &header), ".debug_info.dwo"))
            continue;
        if (earlier)
            gelf_update_shdr(earlier, &(GElf_Shdr){.sh_type = SHT_NOBITS});
        earlier = at;
    }
}

typedef struct {
    ElfFile *source;
    Addresses *ids;
    Dwarf *dwarf;
} Listing;

static void list_loose_units(void *context)
{
    Listing *listing = context;
    hide_type_units(listing->source);
    Dwarf *dwarf = listing->dwarf = dwarf_open(listing->source, DWARF_FOR_NAMES);
    uint8_t type;
    uint64_t id;
    Dwarf_Die root;
    Reader string_offsets = elf_file_content(listing->source, ".debug_str_offsets.dwo");
    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, NULL) == 0;) {
        if (type == DW_UT_split_compile && !listing->source->damage &&
            is_sound_split_unit(&root, string_offsets) &&
            dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0)
            VEC_ADD(listing->ids, id);
    }
}

bool split_export_list(const char *path, Addresses *ids, Error *error)
{
    CLEANUP(split_close) SplitFile file = {0};
    if (!split_open(path, &file))
        return fail_memory(error);
    Listing listing = {file.source, ids};
    if (file.source && !file.index.table.bytes)
        attempt_guard(list_loose_units, &listing, path);
    dwarf_end(listing.dwarf);
    for (uint64_t slot = 0, id; slot < file.index.slots; slot++) {
        if (package_row(&file.index, slot, &id) && !VEC_PUSH(ids, id))
            return fail_memory(error);
    }
    return true;
}

static bool write_unit(const SplitFile *file, uint64_t id, const UnitSections *pieces,
                       const char *folder, Error *error)
{
    struct {
        GElf_Nhdr header;
        char owner[4];
        uint64_t id;
    } note = {{sizeof note.owner, sizeof note.id, NT_GNU_BUILD_ID}, "GNU", htobe64(id)};
    AUTO_VEC UnitSections all = {0};
    VEC_ADD(&all, (NamedSection){".note.gnu.build-id", reader_over(&note, sizeof note)});
    VEC_EACH (piece, pieces)
        VEC_ADD(&all, *piece);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016" PRIx64, folder, id);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const char *fault = fd < 0 ? strerror(errno)
                               : write_sections(fd, path, file->source->elf, all.items, all.count);
    return !fault ||
           FAIL(error, ERROR_SYSTEM, "cannot write %s: %s; set TMPDIR to a folder with free space",
                path, fault);
}

/* Macros are left out: they may point into the strings that cut_strings drops. */
static const char *section_of_column(uint64_t version, uint64_t kind)
{
    static const char *const names[] = {
        [DW_SECT_INFO] = ".debug_info.dwo",
        [DW_SECT_ABBREV] = ".debug_abbrev.dwo",
        [DW_SECT_LINE] = ".debug_line.dwo",
        [DW_SECT_LOCLISTS] = ".debug_loclists.dwo",
        [DW_SECT_STR_OFFSETS] = ".debug_str_offsets.dwo",
        [DW_SECT_RNGLISTS] = ".debug_rnglists.dwo",
    };
    if (version != 5 && kind == DW_SECT_LOCLISTS)
        return ".debug_loc.dwo";
    return kind < (version == 5 ? COUNT_OF(names) : DW_SECT_RNGLISTS) ? names[kind] : NULL;
}

/* A package has one string section for all its units. Copying it whole for each would take space
 * that grows with the square of the program's size. */
static bool cut_strings(const SplitFile *file, Reader table, Text *offsets, Text *strings)
{
    Reader pool = section_named(file, ".debug_str.dwo");
    size_t word = 4;
    if (file->index.version == 5) {
        word = read_uint(&table, 4) == UINT32_MAX ? 8 : 4;
        reader_seek(&table, 2 * word);
        text_append(offsets, table.bytes, table.position);
    }
    while (!table.failed && reader_left(&table)) {
        reader_seek(&pool, read_uint(&table, word));
        const char *string = read_string(&pool);
        if (!string || strings->size > 2 * pool.size)
            return false;
        uint64_t offset = strings->size;
        text_append(strings, string, strlen(string) + 1);
        text_append(offsets, &offset, word);
    }
    return !table.failed;
}

static bool cut_unit(SplitFile *file, uint64_t row, uint64_t id, const char *folder, Error *error)
{
    AUTO_VEC UnitSections pieces = {0};
    AUTO_FREE Text offsets = {0};
    AUTO_FREE Text strings = {0};
    PackageIndex *index = &file->index;
    bool sound = true;
    for (uint64_t column = 0; sound && column < index->columns; column++) {
        const char *name = section_of_column(index->version, package_column_kind(index, column));
        Reader part =
            name ? package_share(index, row, column, section_named(file, name)) : (Reader){0};
        sound = !part.failed;
        if (!part.size)
            continue;
        if (ends_with(name, "_offsets.dwo")) {
            sound = !offsets.size && cut_strings(file, part, &offsets, &strings);
            part = reader_over(offsets.bytes, offsets.size);
        }
        if (!VEC_PUSH(&pieces, (NamedSection){name, part}))
            return fail_memory(error);
    }
    NamedSection own_strings = {".debug_str.dwo", reader_over(strings.bytes, strings.size)};
    if (offsets.failed || strings.failed || !VEC_PUSH(&pieces, own_strings))
        return fail_memory(error);
    if (!sound || index->table.failed)
        return FAIL(error, ERROR_DAMAGED, "the package's index is damaged; run llvm-dwp again");
    return write_unit(file, id, &pieces, folder, error);
}

bool split_export_write(const char *path, const Addresses *wanted, const char *folder, Error *error)
{
    CLEANUP(split_close) SplitFile file = {0};
    CLEANUP(map_free) Map is_wanted = {0};
    if (!split_open(path, &file))
        return fail_memory(error);
    if (!file.source && wanted->count)
        return FAIL(error, ERROR_DAMAGED, "%s has changed; run again when the build has finished",
                    path);
    VEC_EACH (id, wanted) {
        if (!map_put(&is_wanted, *id, id))
            return fail_memory(error);
        if (!file.index.table.bytes && !write_unit(&file, *id, &file.sections, folder, error))
            return false;
    }
    for (uint64_t slot = 0, id; slot < file.index.slots; slot++) {
        uint64_t row = package_row(&file.index, slot, &id);
        if (row && map_get(&is_wanted, id) && !cut_unit(&file, row, id, folder, error))
            return false;
    }
    return true;
}
