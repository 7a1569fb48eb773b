#include "preload/handler/module.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "preload/handler/arch.h"
#include "preload/handler/memory.h"
#include "preload/handler/system.h"

bool module_init(Module *module, uintptr_t start, const char *path)
{
    ElfW(Ehdr) header;
    if (!memory_read(start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != ARCH_MACHINE ||
        header.e_phentsize != sizeof(ElfW(Phdr)) ||
        !memory_readable(start + header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr))))
        return false;
    *module = (Module){.start = start,
                       .path = path,
                       .segments = (const ElfW(Phdr) *)(start + header.e_phoff),
                       .segment_count = header.e_phnum};
    const ElfW(Phdr) *first = module_segment(module, PT_LOAD);
    if (!first)
        return false;
    module->bias = start - (first->p_vaddr - first->p_offset);
    for (const ElfW(Phdr) *segment = first; segment < module->segments + header.e_phnum; segment++)
        if (segment->p_type == PT_LOAD)
            module->end = module->bias + segment->p_vaddr + segment->p_memsz;
    return true;
}

size_t module_path_length(const Module *module)
{
    static const char DELETED[] = " (deleted)";
    size_t length = strlen(module->path), suffix = sizeof DELETED - 1;
    bool deleted = length > suffix && strcmp(module->path + length - suffix, DELETED) == 0;
    return deleted ? length - suffix : length;
}

const ElfW(Phdr) * module_segment(const Module *module, uint32_t type)
{
    for (size_t i = 0; i < module->segment_count; i++)
        if (module->segments[i].p_type == type)
            return &module->segments[i];
    return NULL;
}

static Reader segment_content(const Module *module, const ElfW(Phdr) * segment)
{
    if (!segment)
        return (Reader){0};
    uintptr_t start = module->bias + segment->p_vaddr;
    return reader_over((const void *)start, memory_extent(start, segment->p_filesz));
}

uintptr_t module_dynamic(const Module *module, intptr_t tag)
{
    Reader entries = segment_content(module, module_segment(module, PT_DYNAMIC));
    for (intptr_t found; (found = (intptr_t)read_uint(&entries, sizeof found)) != DT_NULL;) {
        uintptr_t value = read_uint(&entries, sizeof value);
        if (found == tag)
            return value;
    }
    return 0;
}

Reader module_note(const Module *module, const char *owner, uint32_t type)
{
    for (size_t i = 0; i < module->segment_count && !module->is_overwritten; i++) {
        if (module->segments[i].p_type != PT_NOTE)
            continue;
        Reader notes = segment_content(module, &module->segments[i]);
        size_t alignment = module->segments[i].p_align == 8 ? 8 : 4;
        while (reader_left(&notes) && !notes.failed) {
            size_t owner_size = read_uint(&notes, 4), size = read_uint(&notes, 4);
            bool wanted = read_uint(&notes, 4) == type && owner_size > strlen(owner);
            const uint8_t *name = read_bytes(&notes, owner_size);
            read_bytes(&notes, -notes.position % alignment);
            const uint8_t *content = read_bytes(&notes, size);
            if (content && wanted && memcmp(name, owner, strlen(owner) + 1) == 0)
                return reader_over(content, size);
            read_bytes(&notes, -notes.position % alignment);
        }
    }
    return (Reader){0};
}

/* glibc relocates the dynamic section in place; musl and the vDSO leave it alone. */
uintptr_t module_dynamic_address(const Module *module, intptr_t tag)
{
    uintptr_t value = module_dynamic(module, tag);
    return value && value < module->start ? value + module->bias : value;
}

void module_check_file(Module *module, const Module *program, uintptr_t dynamic)
{
    const ElfW(Phdr) *segment = module_segment(module, PT_DYNAMIC);
    if (!segment || module == program || module->start == getauxval(AT_SYSINFO_EHDR))
        return;
    module->is_overwritten = module->bias + segment->p_vaddr != dynamic;
#ifdef __GLIBC__
    module->is_overwritten |=
        (segment->p_flags & PF_W) && module_dynamic(module, DT_STRTAB) < module->start;
#endif
    module->opened = module->is_overwritten; /* so that it has no names */
}

static uint32_t hash_entry(uintptr_t table, size_t index)
{
    uint32_t entry = 0;
    memory_read(table + index * sizeof entry, &entry, sizeof entry);
    return entry;
}

/* Only a hash table tells how many dynamic symbols there are. */
static size_t count_dynamic_symbols(const Module *module)
{
    uintptr_t table = module_dynamic_address(module, DT_GNU_HASH);
    if (!table)
        return hash_entry(module_dynamic_address(module, DT_HASH), 1);
    uint32_t bucket_count = hash_entry(table, 0), first_hashed = hash_entry(table, 1), last = 0;
    uintptr_t buckets = table + 16 + hash_entry(table, 2) * sizeof(uintptr_t);
    if (bucket_count > module->end - module->start)
        return 0;
    for (size_t i = 0; i < bucket_count; i++)
        if (hash_entry(buckets, i) > last)
            last = hash_entry(buckets, i);
    if (last < first_hashed)
        return first_hashed;
    /* The low bit ends a chain. */
    for (uint32_t hash;
         (hash = hash_entry(buckets, bucket_count + last - first_hashed)) && !(hash & 1);)
        last++;
    return last + 1;
}

static SymbolTable symbol_table(Reader entries, Reader names)
{
    if (!entries.bytes || !names.bytes || !names.size || names.bytes[names.size - 1])
        return (SymbolTable){0};
    return (SymbolTable){(const ElfW(Sym) *)entries.bytes, entries.size / sizeof(ElfW(Sym)),
                         (const char *)names.bytes, names.size};
}

static void find_exported(Module *module)
{
    if (module->exported.entries || module->is_overwritten)
        return;
    uintptr_t entries = module_dynamic_address(module, DT_SYMTAB);
    uintptr_t names = module_dynamic_address(module, DT_STRTAB);
    size_t size = count_dynamic_symbols(module) * sizeof(ElfW(Sym));
    module->exported = symbol_table(
        reader_over((const void *)entries, memory_extent(entries, size)),
        reader_over((const void *)names, memory_extent(names, module_dynamic(module, DT_STRSZ))));
}

static Reader file_part(Reader file, uint64_t offset, uint64_t size)
{
    reader_seek(&file, offset);
    return read_slice(&file, size);
}

/* Keeps the file if its first page, where the headers and the build ID are, is the module's. */
static bool map_file(Module *module, const char *path)
{
    int fd = system_open(path, O_RDONLY);
    if (fd < 0)
        return false;
    long size = syscall(SYS_lseek, fd, 0L, SEEK_END);
    void *bytes = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    system_close(fd);
    if (bytes == MAP_FAILED)
        return false;
    size_t compared = size < SMALLEST_PAGE ? size : SMALLEST_PAGE;
    if (memcmp(bytes, (const void *)module->start, compared) != 0) {
        munmap(bytes, size);
        return false;
    }
    module->file = reader_over(bytes, size);
    return true;
}

static void read_sections(Module *module)
{
    const ElfW(Ehdr) *header = (const void *)module->start;
    Reader file = module->file;
    const ElfW(Shdr) *sections =
        (const void *)file_part(file, header->e_shoff, header->e_shnum * sizeof *sections).bytes;
    if (!sections || header->e_shstrndx >= header->e_shnum)
        return;
    const ElfW(Shdr) *titles = &sections[header->e_shstrndx];
    for (const ElfW(Shdr) *section = sections; section < sections + header->e_shnum; section++) {
        Reader names = file_part(file, titles->sh_offset, titles->sh_size);
        reader_seek(&names, section->sh_name);
        const char *name = read_string(&names);
        if (name && strcmp(name, ".eh_frame") == 0) {
            module->eh_frame = module->bias + section->sh_addr;
            module->eh_frame_size = section->sh_size;
        } else if (section->sh_type == SHT_SYMTAB && section->sh_link < header->e_shnum) {
            const ElfW(Shdr) *strings = &sections[section->sh_link];
            module->all = symbol_table(file_part(file, section->sh_offset, section->sh_size),
                                       file_part(file, strings->sh_offset, strings->sh_size));
        }
    }
}

void module_open(Module *module)
{
    if (module->opened)
        return;
    module->opened = true;
    find_exported(module);
    /* A program that was deleted or replaced can still be read through /proc. */
    if (map_file(module, module->path) || map_file(module, "/proc/self/exe"))
        read_sections(module);
}

void module_close(Module *module)
{
    if (module->file.bytes)
        munmap((void *)module->file.bytes, module->file.size);
}

static const char *symbol_name(const SymbolTable *table, const ElfW(Sym) * symbol)
{
    return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}

const char *module_function_at(Module *module, uintptr_t address, uintptr_t *start)
{
    module_open(module);
    const SymbolTable *table = module->all.count ? &module->all : &module->exported;
    const char *best = NULL;
    for (size_t i = 0; i < table->count; i++) {
        const ElfW(Sym) *symbol = &table->entries[i];
        uintptr_t entry = module->bias + symbol->st_value - (ARCH_IS_ARM32 & symbol->st_value);
        if (address - entry >= symbol->st_size || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            symbol->st_shndx == SHN_UNDEF)
            continue;
        /* Of aliases, the shortest is the one that people know: raise, not gsignal. */
        const char *name = symbol_name(table, symbol);
        if (*name && (!best || strlen(name) < strlen(best))) {
            best = name;
            *start = entry;
        }
    }
    return best;
}

static const ElfW(Sym) * find_symbol(const SymbolTable *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(symbol_name(table, &table->entries[i]), name) == 0)
            return &table->entries[i];
    return NULL;
}

const ElfW(Sym) * module_dynamic_symbol(Module *module, const char *name)
{
    find_exported(module);
    return find_symbol(&module->exported, name);
}

uintptr_t module_symbol_address(Module *module, const char *name)
{
    const ElfW(Sym) *symbol = module_dynamic_symbol(module, name);
    if (!symbol) {
        module_open(module);
        symbol = find_symbol(&module->all, name);
    }
    return symbol && symbol->st_shndx != SHN_UNDEF ? module->bias + symbol->st_value : 0;
}
