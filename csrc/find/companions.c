#include "find/companions.h"

#include "find/failures.h"
#include "find/places.h"
#include "find/reading.h"
#include "find/search.h"

static void remember(Binary *binary, Strings *list, const char *text)
{
    const char *copy = arena_strdup(&binary->arena, text);
    if (copy)
        VEC_ADD(list, copy);
}

typedef struct {
    Binary *binary;
    BuildId id;
} SharedSearch;

static bool take_shared(void *context, const char *path)
{
    SharedSearch *search = context;
    CLEANUP(close_elf_file_at) ElfFile *file = open_companion(search->binary, &search->id, path);
    if (!file || !build_id_equal(&file->build_id, &search->id))
        return false;
    address_cache_depend(&search->binary->cache, file);
    search->binary->shared = TAKE(file);
    return true;
}

static const char *await_companion(Binary *binary, Download *download, const char *name,
                                   Progress *progress)
{
    const DownloadResult *result =
        download_wait(binary->session->downloads, download, name, progress);
    note_download(binary, result);
    return result->path;
}

void find_shared_file(Binary *binary, Progress *progress)
{
    Session *session = binary->session;
    SharedSearch search = {binary};
    const char *name = elf_file_shared_link(binary->debug, &search.id);
    if (binary->shared || !name)
        return;
    AUTO_FREE char *own_path = resolve_path(binary->debug->path);
    int length = own_path && name[0] != '/' ? folder_length(own_path) : 0;
    const char *sysroot = session->options.sysroot;
    if (offer_path(take_shared, &search, "%.*s%s", length, own_path ? own_path : "", name) ||
        (sysroot && offer_path(take_shared, &search, "%s%s", sysroot, name)) ||
        offer_paths_by_id(session, &search.id, take_shared, &search) ||
        offer_indexed_paths(session, index_key_of_id(&search.id), take_shared, &search) ||
        offer_indexed_paths(session, index_key_of_name(base_name(name)), take_shared, &search) ||
        offer_outlines(session, &search.id, take_shared, &search))
        return;
    Download *download = download_build(session->downloads, &search.id, ARTIFACT_DEBUGINFO);
    if (!take_shared(&search, await_companion(binary, download, name, progress)))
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
    Binary *binary = search->binary;
    CLEANUP(close_elf_file_at) ElfFile *file = open_companion(binary, &search->key, path);
    bool linked = file && split_link(binary->debug, search->skeleton, file, search->split);
    if (file && file->damage)
        note_damaged_companion(binary, file);
    if (!linked || file->damage)
        return false;
    address_cache_depend(&binary->cache, file);
    remember(binary, &binary->split_files, search->name.name);
    remember(binary, &binary->split_files, path);
    return true;
}

static bool find_split_locally(SplitSearch *search)
{
    Binary *binary = search->binary;
    Session *session = binary->session;
    const ElfFile *debug = binary->debug;
    const SplitName *name = &search->name;
    bool relative = name->name[0] != '/' && name->folder;
    return offer_path(take_split, search, "%s/%s", relative ? name->folder : "", name->name) ||
           offer_path(take_split, search, "%.*s%s", folder_length(debug->path), debug->path,
                      name->name) ||
           offer_path(take_split, search, "%.*s%s", folder_length(debug->path), debug->path,
                      base_name(name->name)) ||
           offer_path(take_split, search, "%s.dwp", debug->path) ||
           offer_path(take_split, search, "%.*sdwp", folder_length(debug->path), debug->path) ||
           (binary->code && offer_path(take_split, search, "%s.dwp", binary->code->path)) ||
           offer_paths_by_id(session, &search->key, take_split, search) ||
           offer_indexed_paths(session, index_key_of_name(base_name(name->name)), take_split,
                               search) ||
           offer_indexed_paths(session, index_key_of_name(".dwp"), take_split, search);
}

static void search_for_split(void *context)
{
    SplitSearch *search = context;
    Binary *binary = search->binary;
    search->found = find_split_locally(search);
    if (search->found)
        return;
    Download *download = download_start(binary->session->downloads, &search->key,
                                        ARTIFACT_DEBUGINFO, NULL, holds_unit);
    search->found =
        take_split(search, await_companion(binary, download, search->name.name, search->progress));
    if (!search->found)
        remember(binary, &binary->lacking, search->name.name);
}

bool find_split_unit(void *context, Dwarf_Die *skeleton, Dwarf_Die *split)
{
    SplitSearch *search = context;
    search->skeleton = skeleton;
    search->split = split;
    if (!split_name_of(skeleton, &search->name) || !search->name.name)
        return false;
    if (!*search->name.name) /* it points into a block of zeros */
        elf_file_note_damage(search->binary->debug, "its DWARF is damaged");
    search->key = key_of_unit(search->name.id);
    /* Leave the caller's guard: a download calls the progress callback, which may run Python. */
    attempt_assist(attempt_current(), search_for_split, search);
    return search->found;
}

typedef struct {
    SplitSearch search;
    const uint64_t *offsets;
    size_t count;
} Linking;

static void link_units(void *context)
{
    Linking *linking = context;
    DwarfIndex *index = linking->search.binary->dwarf;
    for (size_t i = 0; index && i < linking->count; i++)
        dwarf_index_link(index, linking->offsets[i], find_split_unit, &linking->search);
}

typedef struct {
    DwarfIndex *index;
    uint64_t offset;
    bool is_lacking;
} UnitQuestion;

static void ask_for_unit(void *context)
{
    UnitQuestion *question = context;
    question->is_lacking = dwarf_index_lacks_unit(question->index, question->offset);
}

bool lacks_split_unit(Binary *binary, uint64_t offset)
{
    UnitQuestion question = {binary->dwarf, offset};
    if (binary->dwarf && binary->lacking.count)
        binary_read(binary, ask_for_unit, &question, &(Progress){0});
    return question.is_lacking;
}

void find_split_units(Binary *binary, const uint64_t *offsets, size_t count, Progress *progress)
{
    binary_read(binary, link_units, &(Linking){{binary, progress}, offsets, count}, progress);
}
