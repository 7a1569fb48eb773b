#include "symbols/relocations.h"

static const char *dynamic_symbol_name(const ElfFile *file, uint64_t index)
{
    GElf_Sym symbol;
    Reader names = elf_file_content(file, ".dynstr");
    if (!gelf_getsym(elf_getdata(elf_file_section(file, ".dynsym"), NULL), (int)index, &symbol))
        return NULL;
    reader_seek(&names, symbol.st_name);
    return read_string(&names);
}

Pointee elf_file_pointee(const ElfFile *file, uint64_t offset)
{
    uint64_t address = file->link_base + offset;
    Elf_Data *table = elf_getdata(elf_file_section(file, ".rel.dyn"), NULL);
    GElf_Rel short_entry;
    for (int i = 0; gelf_getrel(table, i, &short_entry); i++) {
        if (short_entry.r_offset == address && GELF_R_SYM(short_entry.r_info))
            return (Pointee){dynamic_symbol_name(file, GELF_R_SYM(short_entry.r_info))};
    }
    table = elf_getdata(elf_file_section(file, ".rela.dyn"), NULL);
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(table, i, &entry); i++) {
        if (entry.r_offset != address)
            continue;
        return GELF_R_SYM(entry.r_info)
                   ? (Pointee){dynamic_symbol_name(file, GELF_R_SYM(entry.r_info))}
                   : (Pointee){.offset = (uint64_t)entry.r_addend - file->link_base};
    }
    /* At a fixed address, and for relocations without an addend, the value is in place. */
    size_t word = gelf_getclass(file->elf) == ELFCLASS64 ? 8 : 4;
    VEC_EACH (load, &file->loads) {
        Reader bytes = file->bytes;
        uint64_t skip = address - load->p_vaddr;
        uint64_t value =
            skip < load->p_filesz ? read_uint_at(&bytes, load->p_offset + skip, word) : 0;
        if (value)
            return (Pointee){.offset = value - file->link_base};
    }
    return (Pointee){0};
}
