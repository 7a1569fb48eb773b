#include "preload/tracer/paths.h"

#include <string.h>
#include <sys/mman.h>

#include "preload/tracer/modules.h"
#include "preload/tracer/stack.h"

enum {
    FIRST_SLOTS = 512,
    PATHS_AT_ONCE = 1024,
    /* A caller that is further away than this is taken to be on another stack, a coroutine's. */
    LARGEST_GAP = 8 << 20,
};

/* The last word of keys that are not calls, whose last word is a return address. */
enum { KEY_MODULE = 1, KEY_FUNCTION, KEY_CONTEXT };

static size_t table_bytes(uint64_t slots)
{
    return sizeof(PathTable) + slots * sizeof(Path *);
}

static bool resize_table(Profile *profile, uint64_t slots)
{
    PathTable *old = profile->table, *table = gdbext_map(table_bytes(slots));
    if (!table)
        return false;
    table->mask = slots - 1;
    for (uint64_t i = 0; old && i <= old->mask; i++) {
        Path *path = old->slots[i], *none;
        if (path)
            *path_slot(table, path->key[0], path->key[1], path->key[2], &none) = path;
    }
    profile->table = table;
    /* An interrupted hook may still be searching the old table, so it is emptied and not
     * unmapped. */
    if (old)
        madvise(old, table_bytes(old->mask + 1), MADV_DONTNEED);
    return true;
}

bool gdbext_paths_init(Profile *profile)
{
    return resize_table(profile, FIRST_SLOTS);
}

static Path *find(Profile *profile, uint64_t a, uint64_t b, uint64_t c)
{
    Path *path;
    path_slot(profile->table, a, b, c, &path);
    return path;
}

/* Replaces any entry with the same key, which frames may go on using. */
static Path *insert(Profile *profile, Path entry)
{
    if (profile->paths * 2 > profile->table->mask &&
        !resize_table(profile, (profile->table->mask + 1) * 2))
        return NULL;
    if (profile->free_paths == profile->free_paths_end) {
        Path *paths = gdbext_map(PATHS_AT_ONCE * sizeof *paths);
        if (!paths)
            return NULL;
        profile->free_paths = paths;
        profile->free_paths_end = paths + PATHS_AT_ONCE;
    }
    Path *path = profile->free_paths++, *replaced;
    *path = entry;
    *path_slot(profile->table, entry.key[0], entry.key[1], entry.key[2], &replaced) = path;
    profile->paths += !replaced;
    return path;
}

static uint64_t hash_of(const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

static uint32_t module_record(Profile *profile, const LoadedModule *module)
{
    /* Not on the stack, of which the program may have little. */
    char *path = gdbext_map(PATH_MAX);
    if (!path)
        return 0;
    gdbext_module_path(module, path, PATH_MAX);
    size_t path_size = strlen(path) + 1, image_size = module->build_id ? 0 : TRACE_IMAGE_BYTES;
    uint32_t id = 0;
    TraceModule *record =
        gdbext_new_record(&profile->chunk, sizeof *record + path_size + image_size, &id);
    if (record) {
        record->image_size = (uint16_t)image_size;
        record->build_id_size = module->build_id_size;
        if (module->build_id)
            memcpy(record->build_id, module->build_id, module->build_id_size);
        memcpy(record->path, path, path_size);
        memcpy(record->path + path_size, (const void *)module->start, image_size);
        finish_record(&record->tag, TRACE_MODULE);
    }
    munmap(path, PATH_MAX);
    return id;
}

typedef struct {
    uint32_t module;
    uint64_t offset;
} Place;

/* A module that is loaded again gets the record that it had. */
static bool locate(Profile *profile, uint64_t address, Place *place)
{
    LoadedModule module;
    *place = (Place){0, address};
    if (!gdbext_module_at(address, &module))
        return true;
    Path entry = {{hash_of(module.name, strlen(module.name)),
                   hash_of(module.build_id, module.build_id_size), KEY_MODULE}};
    const Path *known = find(profile, entry.key[0], entry.key[1], KEY_MODULE);
    if (!known && (entry.id = module_record(profile, &module)))
        known = insert(profile, entry);
    if (known)
        *place = (Place){known->id, address - module.start};
    return known;
}

static const Path *function_at(Profile *profile, uint64_t address)
{
    Place place;
    if (!locate(profile, address, &place))
        return NULL;
    const Path *known = find(profile, place.module, place.offset, KEY_FUNCTION);
    if (known)
        return known;
    Path entry = {{place.module, place.offset, KEY_FUNCTION}};
    entry.function = gdbext_new_record(&profile->chunk, sizeof *entry.function, &entry.id);
    if (!entry.function)
        return NULL;
    entry.function->module = place.module;
    entry.function->offset = place.offset;
    finish_record(&entry.function->tag, TRACE_FUNCTION);
    return insert(profile, entry);
}

/* Calls of one function from several lines of one caller share what lies beneath them. Otherwise a
 * function that calls itself twice would make a path for every call. */
static uint32_t context_of(Profile *profile, uint32_t parent, const Path *call)
{
    const Path *first = find(profile, parent, call->function_id, KEY_CONTEXT);
    if (first)
        return first->id;
    insert(profile, (Path){{parent, call->function_id, KEY_CONTEXT}, .id = call->id});
    return call->id;
}

Path *gdbext_paths_add(Profile *profile, uint32_t parent, const RingFrame *caller,
                       const Event *entry, bool inlined)
{
    uint32_t unloads = LOAD(gdbext_ring_root.unloads);
    const Path *function = function_at(profile, entry->function);
    Place site;
    if (!function || !locate(profile, inlined ? entry->body : entry->return_address, &site))
        return NULL;
    Path *known = find(profile, parent, entry->body, entry->return_address);
    if (known && known->function_id == function->id && known->call->site_module == site.module &&
        known->call->site_offset == site.offset) {
        known->unloads = unloads;
        return known;
    }
    Path path = {{parent, entry->body, entry->return_address},
                 .function = function->function,
                 .function_id = function->id,
                 .unloads = unloads};
    path.call = gdbext_new_record(&profile->chunk, sizeof *path.call, &path.id);
    if (!path.call)
        return NULL;
    *path.call = (TraceCall){path.call->tag, parent,      function->id,
                             site.module,    site.offset, .inlined = inlined};
    finish_record(&path.call->tag, TRACE_CALL);
    bool in_tree = !parent || parent != ((const Path *)caller->path)->function_id;
    path.context = in_tree ? context_of(profile, parent, &path) : function->id;
    path.max_gap = gdbext_changed_stacks(caller, entry) ? 0 : LARGEST_GAP;
    return insert(profile, path);
}
