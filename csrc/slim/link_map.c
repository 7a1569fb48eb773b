#include "slim/link_map.h"

enum { LIST_START = 0x1000, LIST_END = 0x10000, HEAD_WORDS = 5, ENTRY_WORDS = 5 };

static uint64_t dynamic_address(const Module *module, const ElfFile *file)
{
    uint64_t offset;
    return elf_file_section_offset(file, ".dynamic", &offset) ? module->start + offset : 0;
}

/* Where the value of DT_DEBUG is, or 0. */
static uint64_t debug_slot(const Process *process, const Module *program)
{
    const ElfFile *file = program ? process_binary(process, program)->code : NULL;
    size_t word = process->dump->arch->word;
    if (!file)
        return 0;
    for (Reader entries = elf_file_content(file, ".dynamic"); !entries.failed;
         read_uint(&entries, word)) {
        if (read_uint(&entries, word) == DT_DEBUG)
            return dynamic_address(program, file) + entries.position;
    }
    return 0;
}

static void put_words(Text *bytes, size_t word, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_append(bytes, &values[i], word);
}

/* A struct link_map, then its name. `*previous` is the address of the last one so far. */
static void add_entry(const Process *process, const Module *module, const char *name, Text *list,
                      uint64_t *previous)
{
    enum { L_NEXT = 3 };
    const ElfFile *file = process_binary(process, module)->code;
    size_t word = process->dump->arch->word, size = strlen(name) + 1;
    uint64_t at = LIST_START + list->size, text = at + ENTRY_WORDS * word;
    if (!file || text + size + word > LIST_END)
        return;
    const uint64_t fields[ENTRY_WORDS] = {module->start - file->link_base, text,
                                          dynamic_address(module, file), 0, *previous};
    put_words(list, word, fields, ENTRY_WORDS);
    text_append(list, name, size);
    text_append(list, &(uint64_t){0}, -size % word);
    if (*previous && !list->failed)
        memcpy(list->bytes + (*previous - LIST_START) + L_NEXT * word, &at, word);
    *previous = at;
}

bool make_link_map(Process *process, MadeMemory parts[MADE_PARTS])
{
    const Dump *dump = process->dump;
    size_t word = dump->arch->word;
    uint64_t slot = debug_slot(process, dump->executable), previous = 0;
    if (slot < LIST_END || slot + word < slot)
        return true;
    Text *list = &parts[0].bytes;
    const uint64_t head[HEAD_WORDS] = {1, LIST_START + HEAD_WORDS * word}; /* struct r_debug */
    put_words(list, word, head, HEAD_WORDS);
    add_entry(process, dump->executable, "", list, &previous);
    VEC_EACH (module, &dump->modules) {
        const char *path = module->path ?: module->found_path;
        if (path && module != dump->executable)
            add_entry(process, module, path, list, &previous);
    }
    put_words(&parts[1].bytes, word, &(uint64_t){LIST_START}, 1);
    parts[0].place = (Range){LIST_START, LIST_END};
    parts[1].place = (Range){slot, slot + word};
    return !list->failed && !parts[1].bytes.failed;
}
