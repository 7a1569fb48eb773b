#include "dump/modules.h"

#include <limits.h>

#include "base/text.h"
#include "dump/link_map.h"

enum { NOTES_READ_MAX = 16 << 10, HEADERS_MAX = 16 << 10, VDSO_MAX = 1 << 20 };

static const char DELETED[] = " (deleted)";

void module_set_path(Dump *dump, Module *module, const char *path)
{
    size_t length = strlen(path) - (ends_with(path, DELETED) ? strlen(DELETED) : 0);
    module->path = arena_strndup(&dump->arena, path, length);
    module->name = module->path ? base_name(module->path) : NULL;
}

static void read_identity(Dump *dump, Module *module, uint64_t address, const Elf64_Phdr *segment)
{
    enum { NT_PACKAGE = 0xcafe1a7e, ID_NOTE_MAX = 80 };
    bool from_go = false;
    uint8_t bytes[NOTES_READ_MAX];
    Reader notes = reader_over(
        bytes, dump_read(dump, address, bytes, min_u64(segment->p_filesz, sizeof bytes)));
    for (ElfNote note; elf_next_note(&notes, segment->p_align, &note);) {
        if (note.type == NT_PACKAGE && same_text(note.owner, "FDO"))
            module->package =
                arena_strndup(&dump->arena, (const char *)note.content.bytes, note.content.size);
        else if (!module->build_id.size)
            build_id_from_note(&note, &module->build_id);
        from_go |= same_text(note.owner, "Go");
    }
    /* Older Go linkers put the build ID's note just behind the segment. */
    if (from_go && !module->build_id.size) {
        ElfNote note;
        notes =
            reader_over(bytes, dump_read(dump, address + segment->p_filesz, bytes, ID_NOTE_MAX));
        if (elf_next_note(&notes, segment->p_align, &note))
            build_id_from_note(&note, &module->build_id);
    }
}

/* Describes the ELF file whose header is at `start`. `*last_load` is where its last segment is. */
static bool module_from_header(Dump *dump, uint64_t start, Module *module, uint64_t *last_load)
{
    uint8_t bytes[HEADERS_MAX];
    Elf64_Ehdr header;
    if (!elf_parse_header(bytes, dump_read(dump, start, bytes, sizeof header), &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return false;
    size_t size = min_u64((size_t)header.e_phnum * header.e_phentsize, sizeof bytes);
    const Reader table = reader_over(bytes, dump_read(dump, start + header.e_phoff, bytes, size));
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
            *last_load = bias + segment.p_vaddr;
        module->end = max_u64(module->end, end + -end % DUMP_PAGE);
        if (segment.p_flags & PF_X)
            module->code = (Range){min_u64(module->code.start, bias + segment.p_vaddr),
                                   max_u64(module->code.end, end)};
    }
    for (Reader others = table; elf_parse_segment(&header, &others, &segment);) {
        if (segment.p_type == PT_NOTE)
            read_identity(dump, module, bias + segment.p_vaddr, &segment);
        else if (segment.p_type == PT_DYNAMIC)
            module->dynamic = bias + segment.p_vaddr;
    }
    return module->end > start;
}

static bool add_module(Dump *dump, Module *module, size_t image_size)
{
    if (dump->modules.count > DUMP_MODULES_MAX) /* core_read will refuse it */
        return true;
    uint8_t *image = image_size ? arena_alloc(&dump->arena, image_size) : NULL;
    module->image = image;
    module->image_size = image ? dump_read(dump, module->start, image, image_size) : 0;
    return VEC_PUSH(&dump->modules, *module);
}

/* Without its header, a module is a run of mappings of one file, some of them code. */
static bool module_from_run(const Dump *dump, const Mapping *first, Module *module)
{
    *module = (Module){.start = first->start};
    bool has_code = false;
    const Mapping *end = dump->mappings.items + dump->mappings.count;
    for (const Mapping *next = first; next < end && same_text(next->path, first->path); next++) {
        module->end = next->end;
        const Segment *segment = dump_segment_at(dump, next->start);
        has_code |= segment && (segment->flags & PF_X);
    }
    return has_code;
}

static bool add_mapped_files(Dump *dump)
{
    uint64_t covered = 0, searched = 0; /* for code, in a run without a header */
    VEC_EACH (mapping, &dump->mappings) {
        if (mapping->file_offset || mapping->start < covered)
            continue;
        Module module;
        uint64_t last_load = 0;
        uint8_t byte;
        bool has_header = dump_read(dump, mapping->start, &byte, 1);
        if (has_header ? !module_from_header(dump, mapping->start, &module, &last_load)
                       : mapping->start < searched)
            continue;
        if (!has_header && !module_from_run(dump, mapping, &module)) {
            searched = module.end;
            continue;
        }
        /* A program may also map an ELF file as plain data, in one piece. */
        const Mapping *last = dump_mapping_at(dump, last_load);
        if (last_load > mapping->start && (!last || last == mapping))
            continue;
        module_set_path(dump, &module, mapping->path);
        if (!add_module(dump, &module, has_header ? DUMP_PAGE : 0))
            return false;
        covered = module.end;
    }
    return true;
}

/* Finds the vDSO; and all the others too, where the dump lists no files. */
static bool add_headers_in_memory(Dump *dump)
{
    uint64_t vdso = dump_auxv(dump, AT_SYSINFO_EHDR), covered = 0, last_load;
    VEC_EACH (segment, &dump->segments) {
        Module module;
        if ((dump->mappings.count && segment->start != vdso) || segment->start < covered ||
            !module_from_header(dump, segment->start, &module, &last_load) || !module.code.end)
            continue;
        /* gcore has no segment for code that it leaves out. */
        const Segment *code = dump_segment_at(dump, module.code.start);
        if (code && !(code->flags & PF_X))
            continue;
        module.is_vdso = segment->start == vdso;
        module.name = module.is_vdso ? "[vdso]" : NULL;
        if (!add_module(dump, &module,
                        module.is_vdso ? min_u64(segment->stored, VDSO_MAX) : DUMP_PAGE))
            return false;
        covered = module.end;
    }
    return true;
}

/* qemu writes neither a list of files nor the headers of most; the segments give the extent. */
static bool add_headerless(Dump *dump, uint64_t start, uint64_t inside, uint64_t dynamic)
{
    const Segment *last = dump_segment_at(dump, inside);
    if (dump->mappings.count || !last || inside < start || dump_module_at(dump, inside) ||
        !dump_segment_at(dump, start))
        return true;
    Module module = {.start = start, .end = last->end, .dynamic = dynamic};
    return add_module(dump, &module, 0) && VEC_SORT(&dump->modules);
}

static bool apply_link_map(Dump *dump, const Module *executable)
{
    AUTO_VEC LinkMap loaded = {0};
    if (!read_link_map(dump, executable, &loaded))
        return false;
    VEC_EACH (entry, &loaded) {
        if (!*entry->path)
            continue;
        if (!add_headerless(dump, entry->bias, entry->dynamic, entry->dynamic))
            return false;
        Module *module = (Module *)dump_module_at(dump, entry->dynamic);
        if (!module || module->is_vdso)
            continue;
        module->loader_path = entry->path;
        module->dynamic = entry->dynamic;
        if (!module->path)
            module_set_path(dump, module, entry->path);
    }
    return true;
}

bool find_modules(Dump *dump, Error *error)
{
    uint64_t entry = dump_auxv(dump, AT_ENTRY), headers = dump_auxv(dump, AT_PHDR);
    if (!add_mapped_files(dump) || !add_headers_in_memory(dump) || !VEC_SORT(&dump->modules) ||
        !add_headerless(dump, headers / DUMP_PAGE * DUMP_PAGE, entry, 0))
        return fail_memory(error);
    Module *executable = (Module *)dump_module_at(dump, entry);
    if (executable && !executable->path) {
        const char *path = dump_string(dump, dump_auxv(dump, AT_EXECFN), PATH_MAX);
        if (path || dump->command)
            module_set_path(dump, executable, path ? path : dump->command);
    }
    if (executable && !apply_link_map(dump, executable))
        return fail_memory(error);
    dump->executable = dump_module_at(dump, entry);
    VEC_EACH (module, &dump->modules) {
        if (!module->name)
            module->name = "[unnamed]";
    }
    return true;
}
