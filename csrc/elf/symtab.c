#include "elf/symtab.h"

#include "base/text.h"

typedef struct {
    Elf_Data *entries;
    Reader names;
} Table;

static bool open_table(const ElfFile *file, uint32_t type, Table *table)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        Elf_Data *names = elf_section_data(elf_getscn(file->elf, header.sh_link));
        table->entries = elf_section_data(section);
        if (!table->entries || !names || !names->d_buf || !names->d_size)
            return false;
        table->names = reader_over(names->d_buf, names->d_size);
        return table->names.bytes[names->d_size - 1] == '\0';
    }
    return false;
}

/* NULL unless the symbol is defined. */
static const char *name_of(const Table *table, const GElf_Sym *symbol)
{
    bool defined = symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
    return defined && symbol->st_name && symbol->st_name < table->names.size
               ? (const char *)table->names.bytes + symbol->st_name
               : NULL;
}

/* Takes the mark of the second instruction set out of a function's address. */
static bool take_mode(const Arch *arch, GElf_Sym *symbol)
{
    int kind = GELF_ST_TYPE(symbol->st_info);
    bool is_marked = arch->second_set.decoder && (kind == STT_FUNC || kind == STT_GNU_IFUNC) &&
                     symbol->st_value % 2;
    symbol->st_value -= is_marked;
    return is_marked;
}

static void add_functions(Symbols *symbols, ElfFile *file, uint32_t type)
{
    Table table;
    GElf_Sym entry;
    if (!open_table(file, type, &table))
        return;
    const Arch *arch = elf_file_arch(file);
    for (int i = 0; gelf_getsym(table.entries, i, &entry); i++) {
        int kind = GELF_ST_TYPE(entry.st_info), binding = GELF_ST_BIND(entry.st_info);
        bool label = kind == STT_NOTYPE && binding != STB_LOCAL; /* assembly without .type */
        const char *name = name_of(&table, &entry);
        if (!name || (kind != STT_FUNC && kind != STT_GNU_IFUNC && !label))
            continue;
        if (!*name) {
            elf_file_note_damage(file, "its symbol table is damaged");
            continue;
        }
        bool in_second_set = take_mode(arch, &entry);
        uint64_t end = entry.st_value + entry.st_size;
        if (!entry.st_size) {
            /* A symbol without a size extends to the next one, which .dynsym may lack. */
            GElf_Shdr section;
            if (type != SHT_SYMTAB ||
                !gelf_getshdr(elf_getscn(file->elf, entry.st_shndx), &section) ||
                !(section.sh_flags & SHF_EXECINSTR) || entry.st_value < section.sh_addr)
                continue;
            end = section.sh_addr + section.sh_size;
        }
        Symbol symbol = {entry.st_value - file->link_base,
                         end - file->link_base,
                         name,
                         (uint8_t)binding,
                         entry.st_size != 0,
                         in_second_set};
        if (!VEC_PUSH(symbols, symbol))
            return;
    }
}

bool elf_file_list_sources(const ElfFile *file, Strings *sources)
{
    Table table;
    GElf_Sym entry;
    if (!open_table(file, SHT_SYMTAB, &table))
        return false;
    /* The linker has one nameless file for its own symbols. Others are the output of LTO. */
    size_t nameless = 0;
    for (int i = 0;
         gelf_getsym(table.entries, i, &entry) && GELF_ST_BIND(entry.st_info) == STB_LOCAL; i++) {
        if (GELF_ST_TYPE(entry.st_info) != STT_FILE || entry.st_name >= table.names.size)
            continue;
        const char *name = (const char *)table.names.bytes + entry.st_name;
        if (same_text(name, "ld-temp.o") || same_text(name, "<artificial>") ||
            (!*name && nameless++))
            return false;
        VEC_ADD(sources, name);
    }
    return sources->count != 0;
}

/* Prefers the alias that a programmer would write: `malloc` to `__libc_malloc`. */
static bool better_alias(const Symbol *a, const Symbol *b)
{
    if (a->sized != b->sized)
        return a->sized;
    /* ASan's `free` is shown as `__interceptor_free`, or it would look like the program's code. */
    bool intercepts = strstr(a->name, "__interceptor_");
    if (intercepts != (strstr(b->name, "__interceptor_") != NULL))
        return intercepts;
    if ((a->binding == STB_LOCAL) != (b->binding == STB_LOCAL))
        return b->binding == STB_LOCAL;
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
    if (a_underscores != b_underscores)
        return a_underscores < b_underscores;
    ptrdiff_t a_length = strchrnul(a->name, '@') - a->name;
    ptrdiff_t b_length = strchrnul(b->name, '@') - b->name;
    return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

void symtab_load(Symtab *symtab, ElfFile *const *files, size_t count)
{
    Symbols *table = &symtab->functions;
    for (size_t i = 0; i < count && !table->count; i++)
        add_functions(table, files[i], SHT_SYMTAB);
    for (size_t i = 0; i < count; i++)
        add_functions(table, files[i], SHT_DYNSYM);
    if (!VEC_SORT(table))
        table->count = 0;
    size_t kept = 0;
    for (size_t i = 0; table->items && i < table->count; i++) {
        const Symbol *symbol = &table->items[i];
        Symbol *last = kept ? &table->items[kept - 1] : NULL;
        if (last && last->start == symbol->start) {
            Symbol alias = *symbol;
            if (better_alias(symbol, last)) {
                alias = *last;
                *last = *symbol;
            }
            /* The dynamic table repeats what the full one has. */
            if (alias.sized && alias.end == last->end &&
                (alias.binding == STB_LOCAL || !same_text(alias.name, last->name)))
                VEC_ADD(&symtab->aliases, alias);
        } else if (!last || !last->sized || symbol->start >= last->end || symbol->sized) {
            if (last && !last->sized)
                last->end = min_u64(last->end, symbol->start);
            table->items[kept++] = *symbol;
        }
    }
    table->count = kept;
}

const Symbol *symtab_function_at(const Symtab *table, uint64_t offset)
{
    const Symbol *symbol = VEC_FLOOR(&table->functions, offset);
    return symbol && offset < symbol->end ? symbol : NULL;
}

void symtab_names_at(const Symtab *table, uint64_t offset, Strings *names)
{
    const Symbol *best = symtab_function_at(table, offset);
    if (!best || !VEC_PUSH(names, best->name))
        return;
    const Symbol *last = VEC_FLOOR(&table->aliases, best->start);
    for (size_t i = last ? (size_t)(last - table->aliases.items) + 1 : 0;
         i-- && table->aliases.items[i].start == best->start;)
        VEC_ADD(names, table->aliases.items[i].name);
}

void symtab_load_vtables(Symbols *symbols, ElfFile *const *files, size_t count)
{
    for (size_t f = 0; f < 2 * count; f++) {
        ElfFile *file = files[f / 2];
        Table table;
        GElf_Sym entry;
        if (!open_table(file, f % 2 ? SHT_DYNSYM : SHT_SYMTAB, &table))
            continue;
        for (int i = 0; gelf_getsym(table.entries, i, &entry); i++) {
            const char *name = name_of(&table, &entry);
            uint64_t start = entry.st_value - file->link_base;
            if (name && starts_with(name, "_ZTV"))
                VEC_ADD(symbols, (Symbol){start, start + entry.st_size, name});
        }
    }
    if (!VEC_SORT(symbols))
        symbols->count = 0;
}

void symtab_free(Symtab *table)
{
    VEC_FREE(&table->functions);
    VEC_FREE(&table->aliases);
}

bool elf_file_symbol(const ElfFile *file, const char *name, uint64_t *offset)
{
    static const uint32_t types[] = {SHT_DYNSYM, SHT_SYMTAB};
    size_t length = strlen(name);
    GElf_Shdr got;
    if (!file)
        return false;
    if (same_text(name, TOC_SYMBOL) && gelf_getshdr(elf_file_section(file, ".got"), &got)) {
        *offset = got.sh_addr + elf_file_arch(file)->toc.bias - file->link_base;
        return true;
    }
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        Table table;
        GElf_Sym entry;
        if (!open_table(file, types[t], &table))
            continue;
        for (int i = 0; gelf_getsym(table.entries, i, &entry); i++) {
            const char *found = name_of(&table, &entry);
            if (found && strncmp(found, name, length) == 0 &&
                (!found[length] || found[length] == '@')) {
                take_mode(elf_file_arch(file), &entry);
                *offset = entry.st_value - file->link_base;
                return true;
            }
        }
    }
    return false;
}

const char *elf_file_variable_at(const ElfFile *file, uint64_t offset, uint64_t *start)
{
    Table table;
    GElf_Sym entry;
    if (!open_table(file, SHT_SYMTAB, &table) && !open_table(file, SHT_DYNSYM, &table))
        return NULL;
    for (int i = 0; gelf_getsym(table.entries, i, &entry); i++) {
        *start = entry.st_value - file->link_base;
        if (GELF_ST_TYPE(entry.st_info) == STT_OBJECT && offset - *start < entry.st_size)
            return name_of(&table, &entry);
    }
    return NULL;
}

bool elf_file_exports_functions(const ElfFile *file)
{
    Table table;
    GElf_Sym entry;
    if (!open_table(file, SHT_DYNSYM, &table))
        return false;
    for (int i = 0; gelf_getsym(table.entries, i, &entry); i++) {
        if (GELF_ST_TYPE(entry.st_info) == STT_FUNC && name_of(&table, &entry))
            return true;
    }
    return false;
}
