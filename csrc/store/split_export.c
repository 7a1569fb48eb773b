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

typedef struct {
    const char *name;
    Reader content;
} Piece;
typedef VEC(Piece) Pieces;

typedef struct {
    ElfFile *source; /* NULL if it is not ELF */
    Pieces sections;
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
            !VEC_PUSH(&file->sections, (Piece){name, reader_over(data->d_buf, data->d_size)}))
            return false;
    }
    file->index = package_index_of(file->source);
    return true;
}

/* gcc puts each type unit in a section of the same name ahead of the one that matters, and libdw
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

static bool add_section(Elf *elf, size_t name, uint32_t type, const void *bytes, size_t size)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        return false;
    data->d_buf = (void *)bytes;
    data->d_size = size;
    data->d_type = type == SHT_NOTE ? ELF_T_NHDR : ELF_T_BYTE;
    data->d_align = type == SHT_NOTE ? 4 : 1;
    return gelf_update_shdr(section, &(GElf_Shdr){.sh_name = (uint32_t)name, .sh_type = type});
}

static size_t add_name(Text *names, const char *name)
{
    size_t offset = names->size;
    text_append(names, name, strlen(name) + 1);
    return offset;
}

static bool write_elf(Elf *out, Elf *like, uint64_t id, const Pieces *pieces)
{
    GElf_Ehdr model;
    if (!gelf_getehdr(like, &model) || !gelf_newehdr(out, gelf_getclass(like)))
        return false;
    AUTO_FREE Text names = {0};
    add_name(&names, "");
    struct {
        GElf_Nhdr header;
        char owner[4];
        uint64_t id;
    } note = {{sizeof note.owner, sizeof note.id, NT_GNU_BUILD_ID}, "GNU", htobe64(id)};
    bool added =
        add_section(out, add_name(&names, ".note.gnu.build-id"), SHT_NOTE, &note, sizeof note);
    VEC_EACH (piece, pieces) {
        added = added && add_section(out, add_name(&names, piece->name), SHT_PROGBITS,
                                     piece->content.bytes, piece->content.size);
    }
    size_t own_name = add_name(&names, ".shstrtab");
    GElf_Ehdr header = {.e_type = ET_REL,
                        .e_machine = model.e_machine,
                        .e_version = EV_CURRENT,
                        .e_flags = model.e_flags,
                        .e_shstrndx = (uint16_t)(pieces->count + 2)};
    memcpy(header.e_ident, model.e_ident, EI_NIDENT);
    return added && !names.failed && pieces->count + 2 < SHN_LORESERVE &&
           add_section(out, own_name, SHT_STRTAB, names.bytes, names.size) &&
           gelf_update_ehdr(out, &header) && elf_update(out, ELF_C_WRITE) >= 0;
}

typedef struct {
    int fd;
    Elf *like, *out;
    uint64_t id;
    const Pieces *pieces;
    const char *fault; /* NULL once it is written */
} Writing;

static void write_with_libelf(void *context)
{
    Writing *writing = context;
    writing->out = elf_begin(writing->fd, ELF_C_WRITE, NULL);
    bool written =
        writing->out && write_elf(writing->out, writing->like, writing->id, writing->pieces);
    writing->fault = written ? NULL : errno ? strerror(errno) : elf_errmsg(-1);
}

static bool write_unit(const SplitFile *file, uint64_t id, const Pieces *pieces, const char *folder,
                       Error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016" PRIx64, folder, id);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    Writing writing = {fd, file->source->elf, NULL, id, pieces, strerror(errno)};
    if (fd >= 0)
        attempt_guard(write_with_libelf, &writing, path);
    elf_end(writing.out);
    return !writing.fault ||
           FAIL(error, ERROR_SYSTEM, "cannot write %s: %s; set TMPDIR to a folder with free space",
                path, writing.fault);
}

/* Macros are left out: they may point into the strings that cut_strings drops. */
static const char *section_of_column(uint64_t version, uint64_t kind)
{
    switch (kind) {
    case 1:
        return ".debug_info.dwo";
    case 3:
        return ".debug_abbrev.dwo";
    case 4:
        return ".debug_line.dwo";
    case 5:
        return version == 5 ? ".debug_loclists.dwo" : ".debug_loc.dwo";
    case 6:
        return ".debug_str_offsets.dwo";
    case 8:
        return version == 5 ? ".debug_rnglists.dwo" : NULL;
    default:
        return NULL;
    }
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
        uint64_t offset = add_name(strings, string);
        text_append(offsets, &offset, word);
    }
    return !table.failed;
}

static bool cut_unit(SplitFile *file, uint64_t row, uint64_t id, const char *folder, Error *error)
{
    AUTO_VEC Pieces pieces = {0};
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
        if (!VEC_PUSH(&pieces, (Piece){name, part}))
            return fail_memory(error);
    }
    Piece own_strings = {".debug_str.dwo", reader_over(strings.bytes, strings.size)};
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
        return FAIL(error, ERROR_DAMAGED, "%s has changed; run again once the build is over", path);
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
