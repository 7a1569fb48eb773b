#include "dump/minidump_modules.h"

#include <limits.h>
#include <signal.h>

#include "base/text.h"
#include "dump/modules.h"

enum { MODULE_RECORD = 108, MODULE_NAME = 20, MODULE_IDENTITY = 76 };

/* A size in bytes, then UTF-16. iconv would need gconv modules, which small systems leave out. */
static void read_name(Dump *dump, uint64_t offset, Text *name)
{
    enum { HIGH = 0xd800, HALF = 0x400 };
    uint8_t bytes[2 * PATH_MAX];
    Reader head = minidump_bytes(dump, (Range){offset, offset + 4}, bytes, sizeof bytes);
    uint64_t size = offset ? read_uint(&head, 4) : 0;
    Reader units =
        minidump_bytes(dump, (Range){offset + 4, offset + 4 + size}, bytes, sizeof bytes);
    if (head.failed || units.size != size)
        return;
    for (uint32_t point; (point = (uint32_t)read_uint(&units, 2));) {
        if (point - HIGH < HALF)
            point = 0x10000 + (point - HIGH) * HALF + (uint32_t)read_uint(&units, 2) % HALF;
        append_utf8(name, point);
    }
}

static void read_build_id(Dump *dump, Reader record, BuildId *id)
{
    uint8_t bytes[4 + BUILD_ID_MAX];
    reader_seek(&record, MODULE_IDENTITY);
    Range location = minidump_location(dump, &record);
    Reader found = minidump_bytes(dump, location, bytes, sizeof bytes);
    static const uint8_t unknown[BUILD_ID_MAX];
    if (found.size == location.end - location.start && found.size > 4 &&
        memcmp(bytes, "LEpB", 4) == 0 && memcmp(bytes + 4, unknown, found.size - 4) != 0)
        build_id_set(id, bytes + 4, found.size - 4);
}

static uint32_t flags_of(const Dump *dump, const Mapping *mapping)
{
    return dump_segment_at(dump, mapping->start)->flags;
}

/* Writers disagree on where a module starts and ends: lldb 14 counts only its first segment, and
 * Breakpad may list its code apart. The run of its file's mappings settles that. */
static void fit_to_mappings(const Dump *dump, const Mapping *inside, Module *module)
{
    enum { RUN_MAX = 64 };
    const Mapping *first = inside, *end = dump->mappings.items + dump->mappings.count;
    while (first->file_offset && first > dump->mappings.items && inside - first < RUN_MAX &&
           same_text(first[-1].path, first->path))
        first--;
    if (first->file_offset) /* a library inside an archive */
        first = inside;
    *module = (Module){.start = first->start, .code = {UINT64_MAX, 0}};
    bool past_data = false;
    for (const Mapping *next = first;
         next < end && next - first < RUN_MAX && same_text(next->path, first->path); next++) {
        uint32_t flags = flags_of(dump, next);
        if (past_data && !next->file_offset && !(flags & PF_W)) /* the same file, loaded again */
            break;
        past_data |= flags & PF_W;
        /* Code that was copied to huge pages lies between the file's mappings. */
        const Segment *copy =
            module->end && module->end < next->start ? dump_segment_at(dump, module->end) : NULL;
        if (copy && (copy->flags & PF_X))
            module->code = (Range){min_u64(module->code.start, copy->start), copy->end};
        module->end = next->end;
        if (flags & PF_X)
            module->code = (Range){min_u64(module->code.start, next->start), next->end};
    }
}

static bool add_module(Dump *dump, Reader record)
{
    Module module = {.start = read_uint(&record, 8)};
    module.end = module.start + read_uint(&record, 4);
    module.code = (Range){module.start, module.end}; /* until its file says better */
    AUTO_FREE Text listed = {0};
    read_name(dump, read_uint_at(&record, MODULE_NAME, 4), &listed);
    const char *name = text_string(&listed);
    const Mapping *mapping = dump_mapping_at(dump, module.start);
    if (mapping) {
        fit_to_mappings(dump, mapping, &module);
        name = mapping->path;
    }
    if (module.code.end <= module.code.start) /* Breakpad lists mapped data files too */
        return true;
    read_build_id(dump, record, &module.build_id);
    module.is_vdso = starts_with(name, "linux-vdso.so") || starts_with(name, "linux-gate.so") ||
                     starts_with(name, "[vdso]");
    if (module.is_vdso || !*name)
        module.name = module.is_vdso ? "[vdso]" : "[unnamed]";
    else if (strchr(name, '/'))
        module_set_path(dump, &module, name);
    else /* Crashpad has only a library's soname */
        module.name = arena_strdup(&dump->arena, name);
    return module.name && VEC_PUSH(&dump->modules, module);
}

static bool sort_modules(Dump *dump)
{
    if (!VEC_SORT(&dump->modules))
        return false;
    size_t kept = 0;
    VEC_EACH (module, &dump->modules) {
        if (!kept || module->start >= dump->modules.items[kept - 1].end)
            dump->modules.items[kept++] = *module;
    }
    dump->modules.count = kept;
    return true;
}

/* Without the map, the one sign of generated code is that the crashed thread was running it. */
static bool add_running_code(Dump *dump)
{
    enum { INSTRUCTION_MAX = 15 };
    uint64_t pc = dump->threads.items[0].registers.pc;
    const Signal *signal = &dump->signal;
    bool fetched = signal->number != SIGSEGV && signal->number != SIGBUS;
    fetched |=
        signal->has_details && signal->code != SI_KERNEL && signal->address - pc > INSTRUCTION_MAX;
    if (!dump->lacks_map || !fetched || pc == UINT64_MAX || dump_module_at(dump, pc))
        return true;
    Segment *held = (Segment *)dump_segment_at(dump, pc);
    if (held)
        held->flags |= PF_X;
    return held || (VEC_PUSH(&dump->segments, (Segment){pc, pc + 1, .flags = PF_R | PF_X}) &&
                    VEC_SORT(&dump->segments));
}

bool minidump_read_modules(const Minidump *file, Error *error)
{
    Dump *dump = file->dump;
    Reader list = minidump_list(file, STREAM_MODULES, MODULE_RECORD);
    if (list.size / MODULE_RECORD > DUMP_MODULES_MAX)
        return fail_too_many(DUMP_MODULES_MAX, "modules", error);
    for (Reader record; minidump_next(&list, MODULE_RECORD, &record);) {
        if (!add_module(dump, record))
            return fail_memory(error);
    }
    uint64_t listed_first = dump->modules.count ? dump->modules.items[0].start : 0;
    if (!sort_modules(dump))
        return fail_memory(error);
    dump_narrow_code_mask(dump);
    if (!add_running_code(dump))
        return fail_memory(error);
    dump->executable = dump_module_at(dump, dump_auxv(dump, AT_ENTRY) ?: listed_first);
    return true;
}
