#include "find/headerless.h"

static uint64_t page_up(uint64_t address)
{
    return address + -address % DUMP_PAGE;
}

/* What the segments with these flags cover, as offsets from the module's start. */
static Range span_of(const ElfFile *file, uint32_t flags)
{
    Range span = {UINT64_MAX, 0};
    VEC_EACH (load, &file->loads) {
        uint64_t start = load->p_vaddr - file->link_base;
        if ((load->p_flags & flags) == flags && load->p_vaddr >= file->link_base)
            span = (Range){min_u64(span.start, start), max_u64(span.end, start + load->p_memsz)};
    }
    return span;
}

void fit_module_to_file(Dump *dump, Module *module, const Binary *binary)
{
    const ElfFile *file = binary->code ?: binary->debug;
    bool lacks_headers = dump->lacks_headers || (module->image && !module->code.end);
    Range code = file && lacks_headers ? span_of(file, PF_X) : (Range){0, 0};
    if (!code.end)
        return;
    /* Some versions of sentry-native list just the mapping of the code. */
    uint64_t before_code = code.start / DUMP_PAGE * DUMP_PAGE;
    uint64_t floor = module > dump->modules.items ? module[-1].end : 0;
    if (dump->lacks_map && module->end - module->start == page_up(code.end) - before_code &&
        module->start - floor >= before_code)
        module->start -= before_code;
    uint64_t ceiling = module < VEC_LAST(&dump->modules) ? module[1].start : UINT64_MAX;
    module->end =
        max_u64(module->end, min_u64(page_up(module->start + span_of(file, 0).end), ceiling));
    module->code = (Range){module->start + code.start, module->start + code.end};
}

bool same_extent(const ElfFile *file, const Module *module)
{
    return span_of(file, 0).end == module->end - module->start;
}

bool same_text_hash(const ElfFile *file, const BuildId *id)
{
    enum { HASH_SIZE = 16, HASHED = 4096 };
    if (file->build_id.size || id->size != HASH_SIZE)
        return false;
    Reader text = elf_file_content(file, ".text");
    /* Breakpad reads whole blocks, and so a little past a short section's end. */
    size_t size = min_u64(text.size + -text.size % HASH_SIZE, HASHED);
    Reader whole = file->bytes;
    reader_seek(&whole, (uintptr_t)text.bytes - (uintptr_t)whole.bytes);
    BuildId hash = {HASH_SIZE};
    for (size_t i = 0; i < size; i++)
        hash.bytes[i % HASH_SIZE] ^= (uint8_t)read_uint(&whole, 1);
    return build_id_equal(&hash, id);
}
