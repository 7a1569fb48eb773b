#include "elf/relocations.h"

static const char *dynamic_symbol_name(Relocations *all, uint64_t index)
{
    if (!all->symbols) {
        all->symbols = elf_section_data(elf_file_section(all->file, ".dynsym"));
        all->names = elf_file_content(all->file, ".dynstr");
    }
    GElf_Sym symbol;
    if (!gelf_getsym(all->symbols, (int)index, &symbol))
        return NULL;
    Reader names = all->names;
    reader_seek(&names, symbol.st_name);
    return read_string(&names);
}

/* An entry without an addend has 0 for it, and counts only if it names a symbol. */
static bool next_relocation(Relocations *all, GElf_Rela *found)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn", ".rel.plt", ".rel.dyn"};
    for (GElf_Rel entry;; all->index = 0) {
        Elf_Type type = all->table ? all->table->d_type : ELF_T_BYTE;
        if (type == ELF_T_RELA && gelf_getrela(all->table, all->index++, found))
            return true;
        while (type == ELF_T_REL && gelf_getrel(all->table, all->index++, &entry)) {
            *found = (GElf_Rela){entry.r_offset, entry.r_info};
            if (GELF_R_SYM(entry.r_info))
                return true;
        }
        if (all->section == COUNT_OF(sections))
            return false;
        all->table = elf_section_data(elf_file_section(all->file, sections[all->section++]));
    }
}

static bool find_relocation(const ElfFile *file, uint64_t address, GElf_Rela *found)
{
    for (Relocations all = {file}; next_relocation(&all, found);) {
        if (found->r_offset == address)
            return true;
    }
    return false;
}

bool next_reference(Relocations *all, Reference *found)
{
    for (GElf_Rela entry; next_relocation(all, &entry);) {
        uint64_t type = GELF_R_TYPE(entry.r_info), index = GELF_R_SYM(entry.r_info);
        *found = (Reference){entry.r_offset - all->file->link_base,
                             index ? dynamic_symbol_name(all, index) : NULL,
                             index && type == elf_file_arch(all->file)->relocations.copy};
        if (found->symbol)
            return true;
    }
    return false;
}

bool next_relative(Relocations *all, uint64_t *place, uint64_t *target)
{
    for (GElf_Rela entry; next_relocation(all, &entry);) {
        *place = entry.r_offset;
        *target = (uint64_t)entry.r_addend;
        if (!GELF_R_SYM(entry.r_info))
            return true;
    }
    return false;
}

const char *elf_file_import(const ElfFile *file, uint64_t offset)
{
    GElf_Rela entry;
    if (!find_relocation(file, file->link_base + offset, &entry))
        return NULL;
    uint64_t type = GELF_R_TYPE(entry.r_info);
    const Arch *arch = elf_file_arch(file);
    bool is_in_table =
        type && (type == arch->relocations.global_data || type == arch->relocations.jump_slot);
    return is_in_table ? dynamic_symbol_name(&(Relocations){file}, GELF_R_SYM(entry.r_info)) : NULL;
}

Pointee elf_file_pointee(const ElfFile *file, uint64_t offset)
{
    uint64_t address = file->link_base + offset;
    GElf_Rela entry;
    if (find_relocation(file, address, &entry))
        return GELF_R_SYM(entry.r_info)
                   ? (Pointee){dynamic_symbol_name(&(Relocations){file}, GELF_R_SYM(entry.r_info))}
                   : (Pointee){.offset = (uint64_t)entry.r_addend - file->link_base};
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
