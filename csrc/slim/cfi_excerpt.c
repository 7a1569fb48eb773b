#include "slim/cfi_excerpt.h"

#include <dwarf.h>

#include "base/map.h"
#include "dwarf/sections.h"

/* Of an entry with 32-bit lengths, which is all that compilers write. */
enum { CIE_FIELD = 4, START_FIELD = 8 };

typedef struct {
    const ElfFile *file;
    Elf_Data *data;
    uint64_t address;
    bool is_eh_frame;
    Map copied; /* from a CIE's place in the section to its place in the excerpt, plus 1 */
    Text *excerpt;
} Section;

static bool entry_at(const Section *section, Dwarf_Off at, Dwarf_Off *next, Dwarf_CFI_Entry *entry)
{
    return dwarf_next_cfi(section->file->bytes.bytes, section->data, section->is_eh_frame, at, next,
                          entry) == 0;
}

static Reader bytes_between(const Section *section, Dwarf_Off at, Dwarf_Off next)
{
    return reader_over((const uint8_t *)section->data->d_buf + at, next - at);
}

static bool is_wanted(const Section *section, Dwarf_Off at, Reader fde, const Ranges *offsets)
{
    size_t size = section->is_eh_frame || gelf_getclass(section->file->elf) == ELFCLASS32 ? 4 : 8;
    reader_seek(&fde, START_FIELD);
    uint64_t start = section->is_eh_frame
                         ? section->address + at + START_FIELD + (uint64_t)read_int(&fde, size)
                         : read_uint(&fde, size);
    start -= section->file->link_base;
    uint64_t length = read_uint(&fde, size);
    const Range *nearest = VEC_FLOOR(offsets, start + length - 1);
    return !fde.failed && length && nearest && nearest->end > start;
}

/* The only encoding that Linux toolchains use for these processors. It ends the CIE's data. */
static bool has_relative_starts(const Dwarf_CIE *cie)
{
    return strchr(cie->augmentation, 'R') && cie->augmentation_data_size &&
           cie->augmentation_data[cie->augmentation_data_size - 1] ==
               (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/* Returns its place in the excerpt plus 1, or 0. */
static size_t copy_cie(Section *section, Dwarf_Off at)
{
    size_t place = (uintptr_t)map_get(&section->copied, at);
    Dwarf_Off next;
    Dwarf_CFI_Entry entry;
    if (place || !entry_at(section, at, &next, &entry) || !dwarf_cfi_cie_p(&entry) ||
        (section->is_eh_frame && !has_relative_starts(&entry.cie)))
        return place;
    place = section->excerpt->size + 1;
    text_append(section->excerpt, bytes_between(section, at, next).bytes, next - at);
    section->excerpt->failed |= !map_put(&section->copied, at, (void *)place);
    return place;
}

static void copy_fde(Section *section, Dwarf_Off at, Reader fde, size_t cie)
{
    size_t place = section->excerpt->size;
    uint32_t head[3];
    memcpy(head, fde.bytes, sizeof head);
    head[1] = (uint32_t)(section->is_eh_frame ? place + CIE_FIELD - cie : cie);
    if (section->is_eh_frame)
        head[2] += (uint32_t)(at - place);
    text_append(section->excerpt, head, sizeof head);
    text_append(section->excerpt, fde.bytes + sizeof head, fde.size - sizeof head);
}

void cfi_excerpt(ElfFile *file, bool is_eh_frame, const Ranges *offsets, Text *excerpt)
{
    if (!is_eh_frame)
        inflate_sections(file, DWARF_FOR_UNWINDING);
    Elf_Scn *found = elf_file_section(file, is_eh_frame ? ".eh_frame" : ".debug_frame");
    GElf_Shdr header;
    Elf_Data *data = found ? elf_section_data(found) : NULL;
    if (!data || !data->d_buf || !gelf_getshdr(found, &header))
        return;
    Section section = {file, data, header.sh_addr, is_eh_frame, .excerpt = excerpt};
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; entry_at(&section, at, &next, &entry); at = next) {
        Reader fde = bytes_between(&section, at, next);
        size_t cie = !dwarf_cfi_cie_p(&entry) && entry.fde.start == fde.bytes + START_FIELD &&
                             is_wanted(&section, at, fde, offsets)
                         ? copy_cie(&section, entry.fde.CIE_pointer)
                         : 0;
        if (cie)
            copy_fde(&section, at, fde, cie - 1);
    }
    map_free(&section.copied);
}
