#include "preload/tracer/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/tracer/system.h"

static void find_build_id(const uint8_t *notes, const ElfW(Phdr) * segment, LoadedModule *module)
{
    size_t pad = segment->p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_filesz;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        at += (sizeof *note + note->n_namesz + pad) & ~pad;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4) &&
            note->n_descsz <= sizeof(RingModule){0}.build_id) {
            module->build_id = notes + at;
            module->build_id_size = (uint8_t)note->n_descsz;
        }
        at += (note->n_descsz + pad) & ~pad;
    }
}

static LoadedModule describe(const struct dl_phdr_info *object)
{
    LoadedModule module = {.name = object->dlpi_name};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uint64_t address = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_NOTE)
            find_build_id((const uint8_t *)address, segment, &module);
        if (segment->p_type == PT_LOAD) {
            module.start = module.end ? module.start : address - segment->p_offset;
            module.end = address + segment->p_memsz;
        }
    }
    return module;
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE /* glibc 2.35 and later can answer without the loader's lock */
#pragma weak _dl_find_object    /* a traced program's child may use musl */

static bool find_without_lock(uint64_t address, LoadedModule *module)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    const struct link_map *map = found.dlfo_link_map;
    struct dl_phdr_info object = {map->l_addr, map->l_name, (const void *)getauxval(AT_PHDR),
                                  (ElfW(Half))getauxval(AT_PHNUM)};
    /* The program's segments may be reported one by one; a library's range starts at its header. */
    if (map->l_name[0]) {
        const ElfW(Ehdr) *header = found.dlfo_map_start;
        if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
            return false;
        object.dlpi_phdr = (const void *)((const char *)header + header->e_phoff);
        object.dlpi_phnum = header->e_phnum;
    }
    *module = describe(&object);
    return true;
}
#endif

static int take_if_holding(struct dl_phdr_info *object, size_t size, void *context)
{
    LoadedModule *wanted = context, module = describe(object);
    if (wanted->start < module.start || wanted->start >= module.end)
        return 0;
    *wanted = module;
    return 1;
}

bool gdbext_module_at(uint64_t address, LoadedModule *module)
{
#ifdef DLFO_STRUCT_HAS_EH_DBASE
    if (_dl_find_object)
        return find_without_lock(address, module);
#endif
    module->start = address;
    return dl_iterate_phdr(take_if_holding, module);
}

void gdbext_module_path(const LoadedModule *module, char *path, size_t size)
{
    long used = 0;
    if (!module->name[0])
        used = readlink("/proc/self/exe", path, size - 1);
    else if (module->name[0] != '/' && (used = syscall(SYS_getcwd, path, size - 1)) > 0)
        path[used - 1] = '/';
    used = used > 0 ? used : 0;
    size_t length = strnlen(module->name, size - 1 - (size_t)used);
    memcpy(path + used, module->name, length);
    path[(size_t)used + length] = '\0';
}

typedef struct {
    RingModule *modules;
    size_t count, capacity;
} Snapshot;

static int add_to_snapshot(struct dl_phdr_info *object, size_t size, void *context)
{
    Snapshot *snapshot = context;
    if (snapshot->count < snapshot->capacity) {
        LoadedModule loaded = describe(object);
        RingModule *module = &snapshot->modules[snapshot->count];
        *module = (RingModule){loaded.start, loaded.end, loaded.build_id_size};
        if (loaded.build_id)
            memcpy(module->build_id, loaded.build_id, loaded.build_id_size);
        gdbext_module_path(&loaded, module->path, sizeof module->path);
    }
    snapshot->count++;
    return 0;
}

static Snapshot take_snapshot(void)
{
    QUIET Quiet quiet = gdbext_begin_quiet();
    Snapshot counted = {0};
    dl_iterate_phdr(add_to_snapshot, &counted);
    Snapshot snapshot = {gdbext_map(counted.count * sizeof(RingModule)), 0, counted.count};
    if (!snapshot.modules)
        return (Snapshot){0};
    dl_iterate_phdr(add_to_snapshot, &snapshot);
    return snapshot;
}

static void remember_unload(const RingModule *module)
{
    static RingModule unloaded[RING_UNLOADS];
    RingRoot *root = &gdbext_ring_root;
    root->unloaded = (uint64_t)unloaded;
    RingModule *slot =
        &unloaded[__atomic_fetch_add(&root->unloads, 1, __ATOMIC_RELAXED) % RING_UNLOADS];
    if (slot->end && (!root->forgotten_end || slot->start < root->forgotten_start))
        root->forgotten_start = slot->start;
    if (slot->end > root->forgotten_end)
        root->forgotten_end = slot->end;
    *slot = *module;
}

static void remember_unloads(const Snapshot *before)
{
    QUIET Quiet quiet = gdbext_begin_quiet();
    for (size_t i = 0; i < before->count && i < before->capacity; i++) {
        const RingModule *module = &before->modules[i];
        LoadedModule now;
        if (!gdbext_module_at(module->start, &now) || now.start != module->start ||
            now.build_id_size != module->build_id_size ||
            (now.build_id && memcmp(now.build_id, module->build_id, now.build_id_size) != 0))
            remember_unload(module);
    }
    if (before->modules)
        munmap(before->modules, before->capacity * sizeof(RingModule));
}

/* The next library often lands where the last one was, so an address alone names no function. */
__attribute__((visibility("default"), weak)) int dlclose(void *handle)
{
    int (*real_dlclose)(void *) = dlsym(RTLD_NEXT, "dlclose");
    if (!real_dlclose)
        return 0; /* a static program: the library stays, as POSIX allows */
    if (!gdbext_ring_root.magic || gdbext_is_quiet)
        return real_dlclose(handle);
    Snapshot before = take_snapshot();
    int result = real_dlclose(handle);
    remember_unloads(&before);
    return result;
}
