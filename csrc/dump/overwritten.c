#include "dump/overwritten.h"

#include <signal.h>

#include "dump/dynamic.h"
#include "dump/module_headers.h"

typedef enum { UNKNOWN, AS_IN_FILE, RELOCATED } State;

/* glibc relocates a writable dynamic section as soon as it has mapped the file. */
static State state_of_dynamic(Dump *dump, const LinkMapEntry *entry)
{
    const Module *module = dump_module_at(dump, entry->dynamic);
    uint64_t strings = peek_dynamic_value(dump, entry->dynamic, DT_STRTAB);
    if (!module || module->is_vdso || !entry->bias || !strings || !module->has_writable_dynamic)
        return UNKNOWN;
    return strings < entry->bias ? AS_IN_FILE : RELOCATED;
}

/* musl leaves that section alone, but must relocate the list of constructors. */
static bool has_raw_constructor(Dump *dump, const Module *library)
{
    uint64_t list = peek_dynamic_value(dump, library->dynamic, DT_INIT_ARRAY), first = 0;
    size_t word = dump->arch->word;
    return list && peek_dynamic_value(dump, library->dynamic, DT_INIT_ARRAYSZ) &&
           dump_peek(dump, library->start + list, &first, word) == word && first < library->start &&
           !dump_is_code(dump, first);
}

/* A library that is being loaded has no relocations yet. */
static bool loader_may_be_busy(const Dump *dump)
{
    const Module *loader = dump_module_at(dump, dump_auxv(dump, AT_BASE));
    VEC_EACH (thread, &dump->threads) {
        if (dump_module_at(dump, thread->registers.pc) == loader && thread->syscall < 0)
            return true;
    }
    return !loader || !dump->signal.number || dump->signal.number == SIGSTOP;
}

static bool contradicts_loader(Dump *dump, const Module *module, const LinkMapEntry *entry,
                               bool is_glibc)
{
    Elf64_Ehdr header;
    return (module->image && !elf_parse_header(module->image, module->image_size, &header)) ||
           (module->dynamic && module->dynamic != entry->dynamic) ||
           (is_glibc && state_of_dynamic(dump, entry) == AS_IN_FILE);
}

static void mark(const Dump *dump, Module *module)
{
    /* The kernel lets nobody write to a running program. */
    if (module->is_vdso || module == dump_module_at(dump, dump_auxv(dump, AT_ENTRY)))
        return;
    Module mapped;
    module_from_mappings(dump, module->start, &mapped);
    uint64_t ceiling = module < VEC_LAST(&dump->modules) ? module[1].start : UINT64_MAX;
    *module = (Module){module->start, min_u64(mapped.end ?: module->end, ceiling),
                       .name = module->name, .path = module->path, .is_overwritten = true};
}

void find_overwritten(Dump *dump, const LinkMap *loaded)
{
    if (dump_is_corrupt(dump))
        return;
    bool is_glibc = false;
    VEC_EACH (entry, loaded)
        is_glibc = is_glibc || state_of_dynamic(dump, entry) == RELOCATED;
    VEC_EACH (entry, loaded) {
        Module *module = (Module *)dump_module_at(dump, entry->bias);
        if (module && module->start == entry->bias &&
            contradicts_loader(dump, module, entry, is_glibc))
            mark(dump, module);
    }
    if (is_glibc || !loaded->count || loader_may_be_busy(dump))
        return;
    /* musl keeps parts of its list in the libraries' own pages, so that may be lost too. */
    VEC_EACH (module, &dump->modules) {
        if (module->dynamic && has_raw_constructor(dump, module))
            mark(dump, module);
    }
}
