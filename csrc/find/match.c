#include "find/match.h"

#include "find/headerless.h"

static bool same_first_page(const ElfFile *file, const Module *module)
{
    size_t size = min_u64(module->image_size, file->bytes.size);
    return size == min_u64(DUMP_PAGE, file->bytes.size) &&
           memcmp(file->bytes.bytes, module->image, size) == 0;
}

/* Sizes and addresses in the dynamic section that no loader rewrites. */
static bool same_dynamic_section(const ElfFile *file, const Module *module, Dump *dump)
{
    size_t word = dump->arch->word;
    uint64_t bias = module->start - file->link_base;
    uint64_t offset;
    if (!elf_file_section_offset(file, ".dynamic", &offset))
        return !module->dynamic;
    uint64_t address = module->start + offset;
    if (module->dynamic && module->dynamic != address)
        return false;
    for (Reader entries = elf_file_content(file, ".dynamic"); !entries.failed;
         address += 2 * word) {
        uint64_t tag = read_uint(&entries, word), value = read_uint(&entries, word), loaded;
        if (tag && tag != DT_DEBUG && dump_read_uint(dump, address + word, word, &loaded) &&
            loaded != value && loaded != value + bias)
            return false;
    }
    return true;
}

static bool same_layout(const ElfFile *file, const Module *module, Dump *dump)
{
    uint64_t bias = module->start - file->link_base;
    GElf_Ehdr header;
    if (!file->has_code || !gelf_getehdr(file->elf, &header) ||
        header.e_machine != dump->arch->machine ||
        (module == dump->executable && header.e_entry + bias != dump_auxv(dump, AT_ENTRY)))
        return false;
    VEC_EACH (load, &file->loads) {
        uint64_t start = bias + load->p_vaddr;
        if (load->p_memsz &&
            (!dump_segment_at(dump, start) || !dump_segment_at(dump, start + load->p_memsz - 1) ||
             ((load->p_flags & PF_X) && !dump_is_code(dump, start + load->p_memsz - 1))))
            return false;
    }
    return same_dynamic_section(file, module, dump);
}

static bool older_than_dump(const ElfFile *file, const Dump *dump)
{
    const struct timespec *made = &file->modified, *dumped = &dump->input.modified;
    return made->tv_sec != dumped->tv_sec ? made->tv_sec < dumped->tv_sec
                                          : made->tv_nsec <= dumped->tv_nsec;
}

static Elf64_Ehdr header_in_dump(const Module *module)
{
    Elf64_Ehdr header;
    return elf_parse_header(module->image, module->image_size, &header) ? header : (Elf64_Ehdr){0};
}

/* Two runs of llvm-bolt on one program keep its build ID, but usually differ in the entry point. */
static bool same_entry_point(const ElfFile *file, const Module *module)
{
    GElf_Ehdr header;
    uint64_t entry = header_in_dump(module).e_entry;
    return !entry || !gelf_getehdr(file->elf, &header) || !header.e_entry ||
           header.e_entry == entry;
}

bool same_code_layout(const ElfFile *file, const ElfFile *other)
{
    return !file || !other ||
           !elf_file_section(file, ".note.bolt_info") ==
               !elf_file_section(other, ".note.bolt_info");
}

uint64_t fixed_start_of(const Module *module)
{
    /* Without headers, go by address: a non-PIE program is at 0x400000 or so, and a PIE far
     * higher. */
    const uint64_t limit = 1 << 30;
    return (module->image ? header_in_dump(module).e_type == ET_EXEC : module->start < limit)
               ? module->start
               : 0;
}

bool has_other_headers(const ElfFile *file, const Module *module)
{
    GElf_Ehdr header;
    uint64_t dynamic;
    if (!file->path || !gelf_getehdr(file->elf, &header))
        return false;
    return (module->image && header.e_phnum != header_in_dump(module).e_phnum) ||
           (module->dynamic && elf_file_section_offset(file, ".dynamic", &dynamic) &&
            module->start + dynamic != module->dynamic);
}

uint64_t module_variant(const Module *module)
{
    return hash_word(hash_word(module->is_overwritten, fixed_start_of(module)),
                     header_in_dump(module).e_entry);
}

void count_offsets_from(ElfFile *file, uint64_t fixed_start)
{
    GElf_Ehdr header;
    if (fixed_start && fixed_start % DUMP_PAGE == 0 && gelf_getehdr(file->elf, &header) &&
        header.e_type == ET_EXEC)
        file->link_base = fixed_start;
}

Match match_file(const ElfFile *file, const Module *module, Dump *dump, bool vouched)
{
    if (!same_entry_point(file, module))
        return MATCH_NONE;
    if (dump && dump->lacks_headers && same_text_hash(file, &module->build_id))
        return same_layout(file, module, dump) ? MATCH_LAYOUT : MATCH_NONE;
    if (module->build_id.size)
        return build_id_equal(&file->build_id, &module->build_id) ? MATCH_BUILD_ID : MATCH_NONE;
    if (module->image)
        return same_first_page(file, module) ? MATCH_FIRST_PAGE : MATCH_NONE;
    if (!dump)
        return MATCH_NAME;
    if (dump->lacks_map)
        return vouched && !file->build_id.size && same_extent(file, module) ? MATCH_LAYOUT
                                                                            : MATCH_NONE;
    /* A rebuild can have the same layout, so the user must also have pointed at the file. qemu's
     * cores never have headers or a file list; for those it is enough that the file is older than
     * the core. */
    bool credible = vouched || (!dump->mappings.count && older_than_dump(file, dump));
    return credible && same_layout(file, module, dump) ? MATCH_LAYOUT : MATCH_NONE;
}
