#include "symbols/companions.h"

#include "symbols/search.h"
#include "symbols/split_dwarf.h"

static void remember(Binary *binary, Strings *list, const char *text)
{
    const char *copy = arena_strdup(&binary->arena, text);
    if (copy)
        (void)VEC_PUSH(list, copy);
}

static int folder_length(const ElfFile *file)
{
    return (int)(base_name(file->path) - file->path);
}

typedef struct {
    Binary *binary;
    BuildId id;
} SharedSearch;

static bool take_shared(void *context, const char *path)
{
    SharedSearch *search = context;
    CLEANUP(close_elf_file_at) ElfFile *file = path ? elf_file_open(path) : NULL;
    if (file && build_id_equal(&file->build_id, &search->id))
        search->binary->shared = TAKE(file);
    return search->binary->shared != NULL;
}

void find_shared_file(Binary *binary, Progress *progress)
{
    Session *session = binary->session;
    SharedSearch search = {binary};
    const char *name = elf_file_shared_link(binary->debug, &search.id);
    if (binary->shared || !name)
        return;
    AUTO_FREE char *own_path = realpath(binary->debug->path, NULL);
    int length = own_path && name[0] != '/' ? (int)(base_name(own_path) - own_path) : 0;
    const char *sysroot = session->options.sysroot;
    if (offer_path(take_shared, &search, "%.*s%s", length, own_path ? own_path : "", name) ||
        (sysroot && offer_path(take_shared, &search, "%s%s", sysroot, name)) ||
        offer_paths_by_id(session, &search.id, take_shared, &search) ||
        offer_indexed_paths(session, index_key_of_id(&search.id), take_shared, &search) ||
        offer_indexed_paths(session, index_key_of_name(base_name(name)), take_shared, &search))
        return;
    Download *download =
        download_start(session->downloads, &search.id, ARTIFACT_DEBUGINFO, NULL, file_has_build_id);
    if (!take_shared(&search, download_wait(session->downloads, download, name, progress)->path))
        remember(binary, &binary->lacking, name);
}

/* Stores keep a split unit under its ID, as if that were a build ID. */
static BuildId key_of_unit(uint64_t id)
{
    BuildId key;
    id = __builtin_bswap64(id);
    build_id_set(&key, &id, sizeof id);
    return key;
}

static bool holds_unit(const char *path, const BuildId *key)
{
    uint64_t id;
    memcpy(&id, key->bytes, sizeof id);
    return split_file_holds(path, __builtin_bswap64(id));
}

static bool take_split(void *context, const char *path)
{
    SplitSearch *search = context;
    if (!path || !split_link(search->binary->debug, search->skeleton, path, search->split))
        return false;
    remember(search->binary, &search->binary->split_files, search->name);
    remember(search->binary, &search->binary->split_files, path);
    return true;
}

static bool find_split_locally(SplitSearch *search, const SplitName *name, const BuildId *key)
{
    Binary *binary = search->binary;
    Session *session = binary->session;
    const ElfFile *debug = binary->debug;
    bool relative = name->name[0] != '/' && name->folder;
    return offer_path(take_split, search, "%s/%s", relative ? name->folder : "", name->name) ||
           offer_path(take_split, search, "%.*s%s", folder_length(debug), debug->path,
                      name->name) ||
           offer_path(take_split, search, "%.*s%s", folder_length(debug), debug->path,
                      base_name(name->name)) ||
           offer_path(take_split, search, "%s.dwp", debug->path) ||
           offer_path(take_split, search, "%.*sdwp", folder_length(debug), debug->path) ||
           (binary->code && offer_path(take_split, search, "%s.dwp", binary->code->path)) ||
           offer_paths_by_id(session, key, take_split, search) ||
           offer_indexed_paths(session, index_key_of_name(base_name(name->name)), take_split,
                               search) ||
           offer_indexed_paths(session, index_key_of_name(".dwp"), take_split, search);
}

bool find_split_unit(void *context, Dwarf_Die *skeleton, Dwarf_Die *split)
{
    SplitSearch *search = context;
    search->skeleton = skeleton;
    search->split = split;
    SplitName name;
    if (!split_name_of(skeleton, &name) || !name.name)
        return false;
    BuildId key = key_of_unit(name.id);
    search->name = name.name;
    if (find_split_locally(search, &name, &key))
        return true;
    Downloads *downloads = search->binary->session->downloads;
    Download *download = download_start(downloads, &key, ARTIFACT_DEBUGINFO, NULL, holds_unit);
    if (take_split(search, download_wait(downloads, download, name.name, search->progress)->path))
        return true;
    remember(search->binary, &search->binary->lacking, name.name);
    return false;
}

void find_split_units(Binary *binary, const uint64_t *offsets, size_t count, Progress *progress)
{
    SplitSearch search = {binary, progress};
    for (size_t i = 0; binary->dwarf && i < count; i++)
        dwarf_index_link(binary->dwarf, offsets[i], find_split_unit, &search);
}
