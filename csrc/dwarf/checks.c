#include "dwarf/checks.h"

#include <dwarf.h>

#include "base/text.h"
#include "dwarf/names.h"

enum { TABLE_VERSION = 5 };

/* A section up to this size may validly be all zeros, such as an empty list. */
enum { BLANK_SIZE_MAX = 8 };

/* A kernel module's offsets and addresses are all 0 until it is loaded. */
static bool awaits_relocation(const ElfFile *file)
{
    GElf_Ehdr header;
    return gelf_getehdr(file->elf, &header) && header.e_type == ET_REL;
}

void check_debug_sections(ElfFile *file)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *name = elf_section_name(file, section, &header);
        bool has_strings = in_word_list(".debug_str .debug_line_str .debug_str.dwo", name);
        bool is_checked =
            has_strings ||
            in_word_list(".debug_line .debug_rnglists .debug_str_offsets .debug_rnglists.dwo",
                         name) ||
            (same_text(name, ".debug_addr") && !awaits_relocation(file));
        Elf_Data *data = is_checked ? elf_section_data(section) : NULL;
        if (!data || !data->d_buf || data->d_size <= BLANK_SIZE_MAX || header.sh_type == SHT_NOBITS)
            continue;
        const uint8_t *bytes = data->d_buf;
        if (is_sparse(bytes)) /* it was checked when it was published */
            continue;
        if (all_zero(bytes, data->d_size) || (has_strings && bytes[data->d_size - 1]))
            elf_file_note_damage(file, "a debug section is overwritten");
    }
}

UnitTables unit_tables_of(const ElfFile *file)
{
    if (awaits_relocation(file) || file->bytes.bytes[EI_DATA] != ELFDATA2LSB)
        return (UnitTables){0};
    return (UnitTables){elf_file_content(file, ".debug_addr"),
                        elf_file_content(file, ".debug_rnglists"),
                        elf_file_content(file, ".debug_str_offsets")};
}

/* Where a unit's table has its first entry, or 0 if it has none. */
static uint64_t table_start(Dwarf_Die *root, unsigned attribute, Reader section)
{
    return section.size ? dwarf_number(root, attribute, 0) : 0;
}

/* The version field is `rest` bytes before the table's first entry. */
static bool has_header(Reader section, uint64_t start, uint64_t rest)
{
    return !start || read_uint_at(&section, start - rest, 2) == TABLE_VERSION;
}

bool has_sound_address_tables(const UnitTables *tables, Dwarf_Die *root)
{
    uint64_t addresses = table_start(root, DW_AT_addr_base, tables->addresses);
    uint64_t ranges = table_start(root, DW_AT_rnglists_base, tables->ranges);
    return has_header(tables->addresses, addresses, 4) && has_header(tables->ranges, ranges, 8);
}

static size_t offset_size(Dwarf_Die *root)
{
    uint8_t size = 0;
    dwarf_cu_info(root->cu, NULL, NULL, NULL, NULL, NULL, NULL, &size);
    return size == 8 ? 8 : 4;
}

/* A unit lists each string once, so no two neighbours are both at offset 0. */
static bool lists_strings(Reader offsets, size_t word)
{
    for (uint64_t previous = 1; reader_left(&offsets) >= word && !offsets.failed;) {
        uint64_t offset = read_uint(&offsets, word);
        if (!offset && !previous)
            return false;
        previous = offset;
    }
    return true;
}

bool has_sound_string_offsets(const UnitTables *tables, Dwarf_Die *root)
{
    Reader section = tables->string_offsets;
    uint64_t start = table_start(root, DW_AT_str_offsets_base, section);
    if (!start)
        return true;
    size_t word = offset_size(root);
    uint64_t size = read_uint_at(&section, start - 4 - word, word);
    const uint8_t *table = read_bytes(&section, size);
    return table && size >= 4 && has_header(section, start, 4) &&
           lists_strings(reader_over(table + 4, size - 4), word);
}

/* The linker keeps or drops a unit with a single range as a whole. So if the unit has a real
 * address and its function has 0, .debug_addr is damaged. */
bool has_lost_its_address(Dwarf_Die *entry, uint64_t first_code)
{
    Dwarf_Attribute attribute;
    Dwarf_Die root;
    Dwarf_Addr start;
    return dwarf_attr(entry, DW_AT_low_pc, &attribute) && attribute.form != DW_FORM_addr &&
           dwarf_diecu(entry, &root, NULL, NULL) &&
           dwarf_attr_integrate(&root, DW_AT_high_pc, &attribute) &&
           dwarf_formaddr(dwarf_attr_integrate(&root, DW_AT_low_pc, &attribute), &start) == 0 &&
           start >= first_code;
}

bool is_sound_split_unit(Dwarf_Die *root, Reader string_offsets)
{
    return dwarf_tag(root) == DW_TAG_compile_unit &&
           (dwarf_own_name(root) || !dwarf_hasattr(root, DW_AT_name)) &&
           lists_strings(string_offsets, offset_size(root));
}
