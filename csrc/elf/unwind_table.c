#include "elf/unwind_table.h"

#include <dwarf.h>

enum { TABLE_START = 12, ROW_SIZE = 8 };

static uint64_t function_start(Reader *table, uint64_t base, size_t row)
{
    return base + (uint64_t)sign_extend(read_uint_at(table, TABLE_START + row * ROW_SIZE, 4), 32);
}

bool unwind_table_extent(const ElfFile *file, uint64_t offset, Range *extent)
{
    /* The version and the encodings that every linker uses. */
    static const uint8_t head[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                   DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Shdr header;
    Reader table = elf_file_content(file, ".eh_frame_hdr");
    if (table.size < TABLE_START || memcmp(table.bytes, head, sizeof head) != 0 ||
        !gelf_getshdr(elf_file_section(file, ".eh_frame_hdr"), &header))
        return false;
    uint64_t base = header.sh_addr - file->link_base;
    size_t count = (table.size - TABLE_START) / ROW_SIZE, low = 0;
    count = min_u64(count, read_uint_at(&table, TABLE_START - 4, 4));
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (function_start(&table, base, middle) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (low)
        *extent = (Range){function_start(&table, base, low - 1),
                          low < count ? function_start(&table, base, low) : UINT32_MAX};
    return low != 0;
}
