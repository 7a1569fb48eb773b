#include "symbols/match.h"

#include "symbols/headerless.h"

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
    GElf_Shdr header;
    if (!gelf_getshdr(elf_file_section(file, ".dynamic"), &header))
        return !module->dynamic;
    uint64_t address = bias + header.sh_addr;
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

Match match_file(const ElfFile *file, const Module *module, Dump *dump, bool vouched)
{
    if (dump && dump->is_minidump && same_text_hash(file, &module->build_id))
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
    /* A rebuild can keep the layout, so that alone is not enough. qemu, whose cores list no files,
     * never writes headers; there the file's age has to do. */
    bool credible = vouched || (!dump->mappings.count && older_than_dump(file, dump));
    return credible && same_layout(file, module, dump) ? MATCH_LAYOUT : MATCH_NONE;
}
