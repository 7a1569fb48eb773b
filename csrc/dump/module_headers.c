#include "dump/module_headers.h"

#include "base/text.h"

enum { NOTES_READ_MAX = 16 << 10, HEADERS_MAX = 16 << 10, MAPPINGS_SEARCHED = 64 };

typedef struct {
    bool is_present;
    BuildId id;
} GoNote;

static void read_identity(Dump *dump, Module *module, uint64_t address, const Elf64_Phdr *segment,
                          GoNote *go)
{
    enum { NT_PACKAGE = 0xcafe1a7e };
    uint8_t bytes[NOTES_READ_MAX];
    Reader notes = reader_over(
        bytes, dump_read(dump, address, bytes, min_u64(segment->p_filesz, sizeof bytes)));
    for (ElfNote note; elf_next_note(&notes, segment->p_align, &note);) {
        if (note.type == NT_PACKAGE && same_text(note.owner, "FDO"))
            module->package =
                arena_strndup(&dump->arena, (const char *)note.content.bytes, note.content.size);
        else if (!module->build_id.size)
            build_id_from_note(&note, &module->build_id);
        go->is_present |= same_text(note.owner, "Go");
        build_id_from_go_note(&note, &go->id);
    }
}

/* For a note in the first page that no program header leads to: llvm-bolt moves those far away, and
 * Go's linker may list only its own note. */
static void search_for_build_id(Dump *dump, Module *module)
{
    uint8_t bytes[DUMP_PAGE];
    size_t size = dump_read(dump, module->start, bytes, sizeof bytes);
    for (size_t at = sizeof(Elf32_Ehdr); at < size && !module->build_id.size; at += 4) {
        Reader rest = reader_over(bytes + at, size - at);
        ElfNote note;
        if (elf_next_note(&rest, 4, &note))
            build_id_from_note(&note, &module->build_id);
    }
}

/* Where a place in the file is loaded. Later segments need not keep their distance from the first,
 * and patchelf may put the program headers in a new last one. */
static uint64_t address_of_offset(const Dump *dump, uint64_t start, uint64_t offset)
{
    const Mapping *first = dump_mapping_at(dump, start), *found = NULL;
    for (const Mapping *next = first;
         first && next <= VEC_LAST(&dump->mappings) && next - first < MAPPINGS_SEARCHED &&
         same_text(next->path, first->path) && !found;
         next++)
        found = offset - next->file_offset < next->end - next->start ? next : NULL;
    return found && found != first ? found->start + offset - found->file_offset : start + offset;
}

Headers read_module_headers(Dump *dump, uint64_t start, Module *module, Mapping *last_load)
{
    uint8_t bytes[HEADERS_MAX];
    Elf64_Ehdr header;
    size_t size = dump_read(dump, start, bytes, sizeof header);
    *module = (Module){.start = start};
    if (!elf_parse_header(bytes, size, &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return size ? NOT_ELF : NO_HEADER;
    size = min_u64((size_t)header.e_phnum * header.e_phentsize, sizeof bytes);
    const Reader table = reader_over(
        bytes, dump_read(dump, address_of_offset(dump, start, header.e_phoff), bytes, size));
    if (table.size < size && header.e_phoff + size > DUMP_PAGE) {
        search_for_build_id(dump, module);
        return ONLY_HEADER;
    }
    *module = (Module){.start = start, .code = {UINT64_MAX, 0}};
    uint64_t bias = 0;
    Elf64_Phdr segment;
    for (Reader loads = table; elf_parse_segment(&header, &loads, &segment);) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (!module->end)
            bias = start - (segment.p_vaddr - segment.p_offset);
        uint64_t end = bias + segment.p_vaddr + segment.p_memsz;
        if (segment.p_filesz)
            *last_load = (Mapping){bias + segment.p_vaddr, end, segment.p_offset};
        module->end = max_u64(module->end, end + -end % DUMP_PAGE);
        if (segment.p_flags & PF_X)
            module->code = (Range){min_u64(module->code.start, bias + segment.p_vaddr),
                                   max_u64(module->code.end, end)};
    }
    GoNote go = {0};
    for (Reader others = table; elf_parse_segment(&header, &others, &segment);) {
        if (segment.p_type == PT_NOTE)
            read_identity(dump, module, bias + segment.p_vaddr, &segment, &go);
        if (segment.p_type == PT_DYNAMIC) {
            module->dynamic = bias + segment.p_vaddr;
            module->has_writable_dynamic = segment.p_flags & PF_W;
        }
    }
    if (go.is_present && !module->build_id.size)
        search_for_build_id(dump, module);
    if (!module->build_id.size)
        module->build_id = go.id;
    return module->end > start ? WHOLE : NOT_ELF;
}

bool module_from_mappings(const Dump *dump, uint64_t start, Module *module)
{
    const Mapping *first = dump_mapping_at(dump, start);
    const Mapping *end = dump->mappings.items + dump->mappings.count;
    bool has_code = false;
    module->end = 0;
    for (const Mapping *next = first; first && next < end && same_text(next->path, first->path);
         next++) {
        module->end = next->end;
        const Segment *segment = dump_segment_at(dump, next->start);
        has_code |= segment && (segment->flags & PF_X);
    }
    return has_code;
}
