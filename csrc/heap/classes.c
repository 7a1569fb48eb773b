#include "heap/classes.h"

#include "dump/runtimes.h"
#include "elf/demangle.h"

enum { NAME_MAX_SIZE = 4096 };

/* Where a core lacks a module's header, as qemu's do, only its file tells where its data ends. */
static const Module *holder_of(const Process *process, uint64_t address)
{
    const Module *module = VEC_FLOOR(&process->dump->modules, address);
    if (!module || address < module->end)
        return module;
    const ElfFile *file = module->image ? NULL : process_binary(process, module)->code;
    const GElf_Phdr *last = file && file->loads.count ? VEC_LAST(&file->loads) : NULL;
    return last && address - module->start < last->p_vaddr + last->p_memsz - file->link_base
               ? module
               : NULL;
}

static const char *type_name(Classes *classes, uint64_t type)
{
    Process *process = classes->process;
    uint64_t name = process_word(process, type + process->dump->arch->word) & (UINT64_MAX >> 1);

    /* A name is a constant. Anything else would put the process's data into a report. */
    return holder_of(process, name) && !dump_is_writable(process->dump, name)
               ? process_string(process, name, NAME_MAX_SIZE, classes->arena)
               : NULL;
}

/* This serves stripped programs too. A std::type_info is itself an object with a vtable. */
static const char *name_by_type_info(Classes *classes, uint64_t type)
{
    Process *process = classes->process;
    Dump *dump = process->dump;
    uint64_t vtable = holder_of(process, type) ? process_word(process, type) : 0;
    if (!holder_of(process, vtable))
        return NULL;
    uint64_t sort = process_word(process, vtable - dump->arch->word);
    const char *sort_name = holder_of(process, sort) ? type_name(classes, sort) : NULL;
    bool is_class = sort_name ? strstr(sort_name, "class_type_info") != NULL
                              : is_cxx_library(holder_of(process, sort));
    return is_class ? type_name(classes, type) : NULL;
}

typedef struct {
    const Binary *binary;
    Symbols *symbols;
} Loading;

static void load_vtables(void *context)
{
    const Loading *loading = context;
    const Binary *binary = loading->binary;
    symtab_load_vtables(loading->symbols, (ElfFile *[]){binary->debug, binary->code}, 2);
}

/* For code that was built with -fno-rtti. */
static const char *name_by_symbol(Classes *classes, const Module *module, uint64_t vtable)
{
    Symbols *symbols = map_get(&classes->vtables, module->start);
    if (!symbols) {
        symbols = arena_alloc(classes->arena, sizeof *symbols);
        if (!symbols || !map_put(&classes->vtables, module->start, symbols))
            return NULL;
        Loading loading = {process_binary_with_code(classes->process, module), symbols};
        binary_guard(loading.binary, load_vtables, &loading);
    }
    const Symbol *symbol = VEC_FLOOR(symbols, vtable - module->start);
    return symbol && vtable - module->start < symbol->end ? symbol->name + strlen("_ZTV") : NULL;
}

const char *class_of(Classes *classes, uint64_t first_word)
{
    Process *process = classes->process;
    size_t word = process->dump->arch->word;
    const Module *module = holder_of(process, first_word);
    /* Before the functions come the offset to the whole object's start, and its type. */
    uint8_t head[16];
    if (!module || first_word % word ||
        process_read(process, first_word - 2 * word, head, 2 * word) != 2 * word)
        return NULL;
    Reader words = reader_over(head, 2 * word);
    uint64_t offset = read_uint(&words, word), type = read_uint(&words, word);
    const char *mangled = offset ? NULL
                          : type ? name_by_type_info(classes, type)
                                 : name_by_symbol(classes, module, first_word - word);
    if (!mangled || !*mangled)
        return NULL;
    AUTO_FREE Text name = {0};
    demangle_type(mangled, &name);
    return arena_strdup(classes->arena, name.bytes);
}

void classes_free(Classes *classes)
{
    MAP_EACH (slot, &classes->vtables)
        VEC_FREE((Symbols *)slot->value);
    map_free(&classes->vtables);
}
