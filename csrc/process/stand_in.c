#include "process/stand_in.h"

#include "find/resolve.h"

/* Nothing in a stand-in is compressed, so a small dump cannot make a large job of one. */
static bool is_plain(const ElfFile *file)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        const char *name = elf_section_name(file, section, &header);
        if ((header.sh_flags & SHF_COMPRESSED) || starts_with(name, ".zdebug") ||
            same_text(name, ".gnu_debugdata"))
            return false;
    }
    return !file->has_dwarf && file->loads.count <= STAND_IN_PIECES_MAX + 1;
}

static void load_answers(Binary *binary)
{
    for (Reader answers = elf_file_content(binary->code, STAND_IN_ANSWERS);;) {
        uint64_t key = read_uint(&answers, 8), size = read_uint(&answers, 4);
        const uint8_t *record = read_bytes(&answers, size);
        if (!record)
            return;
        resolve_store(binary, key, reader_over(record, size));
    }
}

Binary *stand_in_open(const Module *module, const Binary *real)
{
    CLEANUP(close_elf_file_at)
    ElfFile *file = elf_file_from_memory(module->stand_in.bytes, module->stand_in.size);
    Binary *binary = file && is_plain(file) ? binary_create(real->session, module) : NULL;
    if (!binary)
        return NULL;
    file->origin = "the dump";
    if (!binary->build_id.size)
        binary->build_id = file->build_id;
    binary->match = module->build_id.size ? MATCH_BUILD_ID : MATCH_NONE;
    binary->code = binary->debug = TAKE(file);
    binary->code_settled = binary->debug_settled = true;
    VEC_EACH (place, &real->tried)
        VEC_ADD(&binary->tried, *place);
    load_answers(binary);
    return binary;
}
