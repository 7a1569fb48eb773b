#include "dwarf/split_units.h"

#include <dwarf.h>
#include <stdio.h>

#include "base/text.h"
#include "dwarf/checks.h"
#include "dwarf/names.h"
#include "dwarf/sections.h"
#include "dwarf/split_package.h"
#include "elf/section_file.h"

/* The sections that a unit needs, and their columns in a package's index; 0 is shared by all. */
static const struct {
    const char *name;
    uint32_t column;
} PARTS[] = {
    {".debug_info.dwo", DW_SECT_INFO},
    {".debug_abbrev.dwo", DW_SECT_ABBREV},
    {".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS},
    {".debug_rnglists.dwo", DW_SECT_RNGLISTS},
    {".debug_loclists.dwo", DW_SECT_LOCLISTS},
    {".debug_loc.dwo", DW_SECT_LOCLISTS},
    {".debug_str.dwo", 0},
};
enum { PART_COUNT = COUNT_OF(PARTS), STRING_OFFSETS_PART = 2 };

bool split_name_of(Dwarf_Die *skeleton, SplitName *name)
{
    name->name = dwarf_text(skeleton, DW_AT_dwo_name) ?: dwarf_text(skeleton, DW_AT_GNU_dwo_name);
    name->folder = dwarf_text(skeleton, DW_AT_comp_dir);
    return dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &name->id, NULL, NULL) == 0;
}

/* Narrows each part of a package to the share of one unit. */
static bool select_from_package(PackageIndex *index, uint64_t id, Reader parts[PART_COUNT])
{
    uint64_t row = 0, found = 0;
    for (uint64_t slot = 0; slot < index->slots && (!row || found != id); slot++)
        row = package_row(index, slot, &found);
    if (!row || found != id)
        return false;
    for (uint64_t column = 0; column < index->columns; column++) {
        uint64_t kind = package_column_kind(index, column);
        for (size_t i = 0; i < PART_COUNT; i++) {
            if (PARTS[i].column == kind && parts[i].bytes)
                parts[i] = package_share(index, row, column, parts[i]);
        }
    }
    return !index->table.failed;
}

typedef struct {
    int fd;
    Reader string_offsets;
    uint64_t id; /* of the unit that is there */
    bool is_sound;
    Dwarf *dwarf;
} UnitCheck;

static void check_first_unit(void *context)
{
    UnitCheck *check = context;
    Dwarf *dwarf = check->dwarf = with_memory_handler(dwarf_begin(check->fd, DWARF_C_READ));
    uint8_t type = 0;
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    while (type != DW_UT_split_compile && dwarf &&
           dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, NULL) == 0)
        dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &check->id, NULL, NULL);
    check->is_sound =
        type == DW_UT_split_compile && is_sound_split_unit(&root, check->string_offsets);
}

/* gcc puts each type unit in its own .debug_info.dwo section. The last has the compile unit. */
static Reader last_content(const ElfFile *file, const char *name)
{
    Reader content = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        Elf_Data *data = same_text(elf_section_name(file, section, &header), name)
                             ? elf_section_data(section)
                             : NULL;
        if (data && data->d_buf)
            content = reader_over(data->d_buf, data->d_size);
    }
    return content;
}

/* An uncompressed .dwo in memory with just that unit, or -1. Damage is noted in the file. */
static int extract_unit(ElfFile *file, uint64_t id)
{
    if (!file || !elf_file_section(file, PARTS[0].name))
        return -1;
    inflate_sections(file, DWARF_FOR_NAMES);
    inflate_sections(file, DWARF_FOR_LOCATIONS);
    check_debug_sections(file);
    PackageIndex index = package_index_of(file);
    Reader parts[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = last_content(file, PARTS[i].name);
    if (index.table.bytes && !select_from_package(&index, id, parts)) {
        if (!package_index_is_sound(&index))
            elf_file_note_damage(file, "its index of units is damaged");
        return -1;
    }
    NamedSection sections[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++)
        sections[i] = (NamedSection){PARTS[i].name, parts[i]};
    AUTO_CLOSE int fd = file_of_sections(file->elf, sections, PART_COUNT);
    UnitCheck check = {fd, parts[STRING_OFFSETS_PART]};
    if (fd >= 0)
        attempt_guard(check_first_unit, &check, file->path);
    dwarf_end(check.dwarf);
    /* A .dwo with another ID is from another build. In a .dwp whose index lists this ID, it is
     * damage. */
    if (!attempt_failed() && (!check.is_sound || (index.table.bytes && check.id != id)))
        elf_file_note_damage(file, "its DWARF is damaged");
    return check.is_sound && check.id == id && !file->damage ? take_descriptor(&fd) : -1;
}

bool split_file_holds(const char *path, uint64_t id)
{
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(path);
    AUTO_CLOSE int fd = extract_unit(file, id);
    return fd >= 0;
}

/* The string section that `text` lies in. */
static Elf_Scn *strings_holding(const ElfFile *file, const char *text)
{
    static const char *const names[] = {".debug_str", ".debug_line_str", ".zdebug_str"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Elf_Scn *section = elf_file_section(file, names[i]);
        Elf_Data *data = elf_section_data(section);
        if (data && (uintptr_t)text - (uintptr_t)data->d_buf < data->d_size)
            return section;
    }
    return NULL;
}

typedef struct {
    Dwarf_Die *skeleton, *split;
    bool is_done;
} Link;

static void link_with_libdw(void *context)
{
    Link *link = context;
    link->is_done =
        dwarf_cu_info(link->skeleton->cu, NULL, NULL, NULL, link->split, NULL, NULL, NULL) == 0 &&
        link->split->addr;
    if (link->is_done)
        with_memory_handler(dwarf_cu_getdwarf(link->split->cu));
}

bool split_link(ElfFile *owner, Dwarf_Die *skeleton, ElfFile *file, Dwarf_Die *split)
{
    enum { PATH_ROOM = 32 };
    SplitName name;
    AUTO_CLOSE int fd = split_name_of(skeleton, &name) ? extract_unit(file, name.id) : -1;
    if (fd < 0)
        return false;
    /* libdw opens only the path in the skeleton's DW_AT_dwo_name. So for this one call, the string
     * section is replaced by one that has our file's path at that offset. */
    Elf_Scn *section = strings_holding(owner, name.name);
    /* Depending on its version, libdw reads elf_getdata's buffer or elf_rawdata's. */
    Elf_Data *strings = elf_section_data(section), *raw = elf_rawdata(section, NULL);
    Elf_Data real = strings ? *strings : (Elf_Data){0}, real_raw = raw ? *raw : real;
    AUTO_FREE char *stand_in =
        strings && raw ? allocated(calloc(1, real.d_size + PATH_ROOM)) : NULL;
    if (stand_in) {
        snprintf(stand_in + (name.name - (char *)real.d_buf), PATH_ROOM, "/proc/self/fd/%d", fd);
        raw->d_buf = strings->d_buf = stand_in;
        raw->d_size = strings->d_size += PATH_ROOM;
    }
    Link link = {skeleton, split};
    attempt_guard(link_with_libdw, &link, file->path);
    if (stand_in) {
        *strings = real;
        *raw = real_raw;
    }
    return link.is_done;
}
