#include "preload/handler/maps.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/handler/memory.h"
#include "preload/handler/system.h"

static uint64_t parse_hex(const char **cursor)
{
    uint64_t value = 0;
    for (char digit; ((digit = **cursor) >= '0' && digit <= '9') || (digit >= 'a' && digit <= 'f');
         ++*cursor)
        value = value * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    return value;
}

static const char *next_field(const char *cursor)
{
    cursor += strcspn(cursor, " ");
    return cursor + strspn(cursor, " ");
}

static const char *store_path(Maps *maps, const char *path)
{
    const char *last = maps->mapping_count ? maps->mappings[maps->mapping_count - 1].path : NULL;
    if (last && strcmp(last, path) == 0)
        return last;
    size_t size = strlen(path) + 1;
    if (size > maps->paths_capacity - maps->paths_size) {
        maps->overflowed = true;
        return NULL;
    }
    maps->paths_size += size;
    return memcpy(maps->paths + maps->paths_size - size, path, size);
}

static void add_module(Maps *maps, uintptr_t start, const char *path)
{
    /* Several segments of a small file can begin in its first page. */
    const Module *last = maps->module_count ? &maps->modules[maps->module_count - 1] : NULL;
    if (last && start < last->end && strcmp(last->path, path) == 0)
        return;
    maps->overflowed |= maps->module_count == maps->module_capacity;
    if (maps->module_count < maps->module_capacity &&
        module_init(&maps->modules[maps->module_count], start, path))
        maps->module_count++;
}

SlimRange maps_parse_range(const char **line)
{
    SlimRange range = {parse_hex(line)};
    *line += **line == '-';
    range.end = parse_hex(line);
    return range;
}

/* START-END rwxp OFFSET DEVICE INODE PATH */
static void add_line(void *context, const char *line)
{
    Maps *maps = context;
    SlimRange range = maps_parse_range(&line);
    SlimMapping mapping = {range.start, range.end};
    const char *access = next_field(line);
    uint64_t last_end = maps->mapping_count ? maps->mappings[maps->mapping_count - 1].end : 0;
    maps->overflowed |= maps->mapping_count == maps->mapping_capacity;
    /* While other threads change the mappings, the kernel may list an address twice. */
    if (strlen(access) < 4 || mapping.start < last_end ||
        maps->mapping_count == maps->mapping_capacity)
        return;
    mapping.flags =
        (access[0] == 'r') * PF_R | (access[1] == 'w') * PF_W | (access[2] == 'x') * PF_X;
    line = next_field(access);
    mapping.file_offset = parse_hex(&line);
    const char *name = next_field(next_field(next_field(line)));
    if (name[0] == '/')
        mapping.path = store_path(maps, name);
    maps->mappings[maps->mapping_count++] = mapping;

    /* Reading a device's memory may have effects. */
    bool is_device = strncmp(name, "/dev/", 5) == 0 && strncmp(name, "/dev/shm/", 9) != 0;
    if (mapping.start == getauxval(AT_SYSINFO_EHDR))
        add_module(maps, mapping.start, VDSO_NAME);
    else if (mapping.path && !mapping.file_offset && access[3] == 'p' && !is_device)
        add_module(maps, mapping.start, mapping.path);
}

void maps_each_line(char *text, size_t size, void (*visit)(void *, const char *), void *context)
{
    int fd = system_open("/proc/self/maps", O_RDONLY);
    if (fd < 0)
        return;
    size_t held = 0;
    for (long got; (got = syscall(SYS_read, fd, text + held, size - held)) > 0;) {
        char *line = text, *end = line + held + got;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            visit(context, line);
        }
        held = (end - line) % size;
        memmove(text, line, held);
    }
    system_close(fd);
}

static void insert_module(Maps *maps, uintptr_t start, const char *path)
{
    Module module;
    if (maps->module_count == maps->module_capacity || !path || maps_module(maps, start) ||
        !module_init(&module, start, path))
        return;
    size_t place = maps->module_count++;
    for (; place && maps->modules[place - 1].start > start; place--)
        maps->modules[place] = maps->modules[place - 1];
    maps->modules[place] = module;
}

static void add_segments(Maps *maps, const Module *module)
{
    for (size_t i = 0; i < module->segment_count && maps->mapping_count < maps->mapping_capacity;
         i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        uintptr_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD)
            maps->mappings[maps->mapping_count++] = (SlimMapping){
                .start = start, .end = start + segment->p_memsz, .flags = segment->p_flags};
    }
}

/* PT_PHDR, the first program header of a dynamic program, gives the headers' offset from its
 * start. */
static uintptr_t start_of_program(void)
{
    uintptr_t headers = getauxval(AT_PHDR);
    ElfW(Phdr) first;
    if (memory_read(headers, &first, sizeof first) && first.p_type == PT_PHDR)
        headers -= first.p_offset;
    return headers & -(uintptr_t)SMALLEST_PAGE;
}

/* Adds the modules that /proc does not show: all, or those whose header is on a huge page. */
static void load_from_link_map(Maps *maps)
{
    insert_module(maps, start_of_program(), memory_string(getauxval(AT_EXECFN), PATH_MAX));
    const Module *program = maps_program(maps);
    uintptr_t debug = program ? module_dynamic(program, DT_DEBUG) : 0;
    insert_module(maps, getauxval(AT_SYSINFO_EHDR), VDSO_NAME);
    uintptr_t next = memory_word(debug + offsetof(struct r_debug, r_map));
    struct link_map entry;
    for (size_t i = 0; i < MAX_MODULES && memory_read(next, &entry, sizeof entry); i++) {
        insert_module(maps, entry.l_addr, memory_string((uintptr_t)entry.l_name, PATH_MAX));
        Module *module = maps_module(maps, entry.l_addr);
        if (module && module->bias == entry.l_addr)
            module_check_file(module, maps_program(maps), (uintptr_t)entry.l_ld);
        next = (uintptr_t)entry.l_next;
    }
}

/* A header that was copied to a huge page is mapped from no file, or from a deleted one. */
static void name_by_data(const Maps *maps, Module *module)
{
    const ElfW(Phdr) *dynamic = module_segment(module, PT_DYNAMIC);
    const SlimMapping *own = maps_mapping(maps, module->start);
    const SlimMapping *data = dynamic ? maps_mapping(maps, module->bias + dynamic->p_vaddr) : NULL;
    if (own && data && data->path && (!own->path || module->path[module_path_length(module)]))
        module->path = data->path;
}

void maps_load(Maps *maps)
{
    maps_each_line(maps->text, sizeof maps->text, add_line, maps);
    maps->from_kernel = maps->mapping_count > 0;
    load_from_link_map(maps);
    for (size_t i = 0; i < maps->module_count; i++) {
        Module *module = &maps->modules[i];
        if (maps->from_kernel)
            name_by_data(maps, module);
        else
            add_segments(maps, module);
        const ElfW(Phdr) *tls = module_segment(module, PT_TLS);
        maps->tls_module_count += tls != NULL;
        maps->tls_size += tls ? tls->p_memsz + tls->p_align : 0;
    }
}

const SlimMapping *maps_at_or_above(const Maps *maps, uintptr_t address)
{
    size_t low = 0, high = maps->mapping_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (maps->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < maps->mapping_count ? &maps->mappings[low] : NULL;
}

const SlimMapping *maps_mapping(const Maps *maps, uintptr_t address)
{
    const SlimMapping *mapping = maps_at_or_above(maps, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}

bool maps_allow(const Maps *maps, uintptr_t address, uint32_t flags)
{
    const SlimMapping *mapping = maps_mapping(maps, address);
    return mapping && (mapping->flags & flags) == flags;
}

const SlimMapping *maps_stack(const Maps *maps, uintptr_t sp)
{
    enum { LARGEST_FRAME = 64 << 20 };
    const SlimMapping *mapping = maps->from_kernel ? maps_at_or_above(maps, sp) : NULL;
    while (mapping && !(mapping->flags & PF_W))
        mapping = maps_at_or_above(maps, mapping->end);
    return mapping && mapping->start <= (uint64_t)sp + LARGEST_FRAME ? mapping : NULL;
}

bool maps_is_past_stack(const Maps *maps, uintptr_t sp, uintptr_t address)
{
    enum { STACK_REACH = 4096 };
    const SlimMapping *stack = maps_stack(maps, sp);
    return stack && address < stack->start && address + STACK_REACH >= sp;
}

Module *maps_module(Maps *maps, uintptr_t address)
{
    size_t low = 0, high = maps->module_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (maps->modules[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < maps->modules[low - 1].end ? &maps->modules[low - 1] : NULL;
}

Module *maps_program(Maps *maps)
{
    return maps_module(maps, getauxval(AT_ENTRY));
}

uintptr_t maps_libc_symbol(Maps *maps, const char *name)
{
    for (size_t i = 0; i < maps->module_count; i++)
        if (strstr(maps->modules[i].path, "/libc.so") || strstr(maps->modules[i].path, "/libc-2"))
            return module_symbol_address(&maps->modules[i], name);
    Module *program = maps_program(maps);
    return program ? module_symbol_address(program, name) : 0;
}
