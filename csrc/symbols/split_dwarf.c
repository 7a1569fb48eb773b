#include "symbols/split_dwarf.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/text.h"
#include "io/files.h"
#include "symbols/dwarf_sections.h"
#include "symbols/split_package.h"

/* The sections that a unit needs, and their columns in a package's index; 0 is shared by all. */
static const struct {
    const char *name;
    uint32_t column;
} PARTS[] = {
    {".debug_info.dwo", DW_SECT_INFO},
    {".debug_abbrev.dwo", DW_SECT_ABBREV},
    {".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS},
    {".debug_rnglists.dwo", DW_SECT_RNGLISTS},
    {".debug_str.dwo", 0},
};
enum { PART_COUNT = COUNT_OF(PARTS) };

static Dwarf_Attribute *name_attribute(Dwarf_Die *skeleton, Dwarf_Attribute *attribute)
{
    return dwarf_attr(skeleton, DW_AT_dwo_name, attribute)
               ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, attribute);
}

bool split_name_of(Dwarf_Die *skeleton, SplitName *name)
{
    Dwarf_Attribute attribute;
    name->name = dwarf_formstring(name_attribute(skeleton, &attribute));
    name->folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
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
            if (PARTS[i].column == kind)
                parts[i] = package_share(index, row, column, parts[i]);
        }
    }
    return !index->table.failed;
}

static bool write_sections(int fd, const Reader parts[PART_COUNT])
{
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[PART_COUNT + 2];
        char names[160];
    } head = {.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                     EV_CURRENT},
                         .e_type = ET_REL,
                         .e_version = EV_CURRENT,
                         .e_shoff = sizeof(Elf64_Ehdr),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = PART_COUNT + 2,
                         .e_shstrndx = 1}};
    head.sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                    .sh_size = sizeof head.names,
                                    .sh_offset = sizeof head - sizeof head.names};
    char *name = head.names + 1;
    uint64_t offset = sizeof head;
    for (size_t i = 0; i < PART_COUNT; offset += parts[i++].size) {
        head.sections[i + 2] = (Elf64_Shdr){.sh_name = (uint32_t)(name - head.names),
                                            .sh_type = SHT_PROGBITS,
                                            .sh_offset = offset,
                                            .sh_size = parts[i].size,
                                            .sh_addralign = 1};
        name = stpcpy(name, PARTS[i].name) + 1;
        if (!write_at(fd, offset, parts[i].bytes, parts[i].size))
            return false;
    }
    return write_at(fd, 0, &head, sizeof head);
}

static bool first_unit_is(int fd, uint64_t id)
{
    Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
    uint64_t found = 0;
    uint8_t type = 0;
    Dwarf_CU *unit = NULL;
    while (type != DW_UT_split_compile && dwarf &&
           dwarf_get_units(dwarf, unit, &unit, NULL, &type, NULL, NULL) == 0)
        dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &found, NULL, NULL);
    dwarf_end(dwarf);
    return type == DW_UT_split_compile && found == id;
}

/* gcc gives each type unit a section of its own, all with the name of the one that matters. */
static Reader last_content(const ElfFile *file, const char *name)
{
    Reader content = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        Elf_Data *data = same_text(elf_section_name(file, section, &header), name)
                             ? elf_getdata(section, NULL)
                             : NULL;
        if (data && data->d_buf)
            content = reader_over(data->d_buf, data->d_size);
    }
    return content;
}

/* An uncompressed .dwo in memory with just that unit, or -1. */
static int extract_unit(const char *path, uint64_t id)
{
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(path);
    if (!file || !elf_file_section(file, PARTS[0].name))
        return -1;
    inflate_sections(file, DWARF_FOR_NAMES);
    PackageIndex index = package_index_of(file);
    Reader parts[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = last_content(file, PARTS[i].name);
    if (index.table.bytes && !select_from_package(&index, id, parts))
        return -1;
    AUTO_CLOSE int fd = memfd_create("split-unit", MFD_CLOEXEC);
    return fd >= 0 && write_sections(fd, parts) && first_unit_is(fd, id) ? take_descriptor(&fd)
                                                                         : -1;
}

bool split_file_holds(const char *path, uint64_t id)
{
    AUTO_CLOSE int fd = extract_unit(path, id);
    return fd >= 0;
}

/* The string section that `text` lies in. */
static Elf_Scn *strings_holding(const ElfFile *file, const char *text)
{
    static const char *const names[] = {".debug_str", ".debug_line_str", ".zdebug_str"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Elf_Scn *section = elf_file_section(file, names[i]);
        Elf_Data *data = elf_getdata(section, NULL);
        if (data && (uintptr_t)text - (uintptr_t)data->d_buf < data->d_size)
            return section;
    }
    return NULL;
}

bool split_link(ElfFile *owner, Dwarf_Die *skeleton, const char *path, Dwarf_Die *split)
{
    enum { PATH_ROOM = 32 };
    SplitName name;
    AUTO_CLOSE int fd = split_name_of(skeleton, &name) ? extract_unit(path, name.id) : -1;
    if (fd < 0)
        return false;
    /* libdw takes the path from the skeleton's name and nowhere else. For this one call it is shown
     * a string section in which that name is our file's. */
    Elf_Scn *section = strings_holding(owner, name.name);
    /* Which of the two views it reads depends on its version. */
    Elf_Data *strings = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);
    Elf_Data real = strings ? *strings : (Elf_Data){0}, real_raw = raw ? *raw : real;
    AUTO_FREE char *stand_in = strings && raw ? calloc(1, real.d_size + PATH_ROOM) : NULL;
    if (stand_in) {
        snprintf(stand_in + (name.name - (char *)real.d_buf), PATH_ROOM, "/proc/self/fd/%d", fd);
        raw->d_buf = strings->d_buf = stand_in;
        raw->d_size = strings->d_size += PATH_ROOM;
    }
    bool linked = dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, split, NULL, NULL, NULL) == 0;
    if (stand_in) {
        *strings = real;
        *raw = real_raw;
    }
    return linked && split->addr;
}
