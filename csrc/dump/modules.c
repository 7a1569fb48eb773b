#include "dump/modules.h"

#include <limits.h>

#include "base/text.h"
#include "dump/module_headers.h"
#include "dump/overwritten.h"

static const char DELETED[] = " (deleted)";

void module_set_path(Dump *dump, Module *module, const char *path)
{
    size_t length = strlen(path) - (ends_with(path, DELETED) ? strlen(DELETED) : 0);
    module->path = arena_strndup(&dump->arena, path, length);
    module->name = module->path ? base_name(module->path) : NULL;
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

/* Code that was copied to huge pages is mapped from no file, or from one such as
 * "/anon_hugepage (deleted)". The module's data is still mapped from its own. */
static void name_by_mappings(Dump *dump, Module *module, uint64_t last_load)
{
    const Mapping *own = dump_mapping_at(dump, module->start);
    if (!own || ends_with(own->path, DELETED))
        own = dump_mapping_at(dump, module->dynamic ?: last_load) ?: own;
    if (own)
        module_set_path(dump, module, own->path);
}

/* Rejects an ELF file that is mapped as plain data, and the second copy of the header that a small
 * file's data segment begins with. */
static bool is_loaded(const Dump *dump, const Mapping *first, const Mapping *last_load)
{
    const Mapping *last = dump_mapping_at(dump, last_load->start);
    if (last_load->start <= first->start)
        return true;
    return last && last != first &&
           (!same_text(last->path, first->path) ||
            last->file_offset + (last_load->start - last->start) == last_load->file_offset);
}

static bool add_mapped_files(Dump *dump)
{
    uint64_t covered = 0, searched = 0; /* for code, in a run without program headers */
    VEC_EACH (mapping, &dump->mappings) {
        if (mapping->file_offset || mapping->start < covered)
            continue;
        Module module;
        Mapping last_load = {0};
        Headers headers = read_module_headers(dump, mapping->start, &module, &last_load);
        if (headers == NOT_ELF || (headers != WHOLE && mapping->start < searched))
            continue;
        /* gcore has no segment for code that it leaves out. */
        if (headers != WHOLE && !module_from_mappings(dump, mapping->start, &module) &&
            (headers == NO_HEADER || module.end == mapping->end)) {
            searched = module.end;
            continue;
        }
        if (headers == WHOLE && !is_loaded(dump, mapping, &last_load))
            continue;
        name_by_mappings(dump, &module, last_load.start);
        if (!add_module(dump, &module, headers == NO_HEADER ? 0 : DUMP_PAGE))
            return false;
        covered = module.end;
    }
    return true;
}

/* Finds the vDSO; and all the others too, where the dump lists no files. */
static bool add_headers_in_memory(Dump *dump)
{
    uint64_t vdso = dump_auxv(dump, AT_SYSINFO_EHDR), covered = 0;
    Mapping last_load;
    VEC_EACH (segment, &dump->segments) {
        Module module;
        if ((dump->mappings.count && segment->start != vdso) || segment->start < covered ||
            read_module_headers(dump, segment->start, &module, &last_load) != WHOLE ||
            !module.code.end)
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

/* A module that the loader knows and the list of files does not show: its header has been copied to
 * huge pages, or its file now holds something else. */
static bool add_loaded(Dump *dump, uint64_t start, uint64_t inside)
{
    Module module;
    Mapping last_load = {0};
    if (!dump->mappings.count || dump_module_at(dump, start) || dump_module_at(dump, inside))
        return true;
    Headers headers = read_module_headers(dump, start, &module, &last_load);
    const Mapping *data = dump_mapping_at(dump, inside);
    if (headers == NO_HEADER || (headers != WHOLE && !data))
        return true;
    if (headers != WHOLE)
        module_from_mappings(dump, data->start, &module);
    const Module *before = VEC_FLOOR(&dump->modules, module.end - 1);
    const Mapping *first = dump_mapping_at(dump, start);
    if (module.end <= start || (before && before->end > start) ||
        (headers == NOT_ELF && !(first && same_text(first->path, data->path))))
        return true;
    name_by_mappings(dump, &module, headers == WHOLE ? last_load.start : inside);
    return add_module(dump, &module, DUMP_PAGE) && VEC_SORT(&dump->modules);
}

static bool apply_link_map(Dump *dump, const Module *executable)
{
    AUTO_VEC LinkMap loaded = {0};
    if (!read_link_map(dump, executable, &loaded))
        return false;
    VEC_EACH (entry, &loaded) {
        if (*entry->path && (!add_loaded(dump, entry->bias, entry->dynamic) ||
                             !add_headerless(dump, entry->bias, entry->dynamic, entry->dynamic)))
            return false;
    }
    find_overwritten(dump, &loaded);
    VEC_EACH (entry, &loaded) {
        Module *module = (Module *)dump_module_at(dump, entry->dynamic);
        if (!*entry->path || !module || module->is_vdso)
            continue;
        module->loader_path = entry->path;
        module->dynamic = entry->dynamic;
        if (!module->path)
            module_set_path(dump, module, entry->path);
    }
    return true;
}

/* PT_PHDR, the first program header of a dynamic program, gives the headers' offset from its
 * start. */
static uint64_t start_of_program(Dump *dump)
{
    uint64_t headers = dump_auxv(dump, AT_PHDR), type, offset;
    size_t word = dump->arch->word;
    bool is_told = dump_read_uint(dump, headers, 4, &type) && type == PT_PHDR &&
                   dump_read_uint(dump, headers + word, word, &offset);
    return (headers - (is_told ? offset : 0)) / DUMP_PAGE * DUMP_PAGE;
}

bool find_modules(Dump *dump, Error *error)
{
    uint64_t entry = dump_auxv(dump, AT_ENTRY), start = start_of_program(dump);
    if (!add_mapped_files(dump) || !add_headers_in_memory(dump) || !VEC_SORT(&dump->modules) ||
        !add_loaded(dump, start, entry) || !add_headerless(dump, start, entry, 0))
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
    dump_narrow_code_mask(dump);
    return true;
}
