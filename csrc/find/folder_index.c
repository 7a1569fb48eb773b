#include "find/folder_index.h"

#include "archive/unpacked.h"
#include "base/map.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "io/files.h"

uint64_t index_key_of_id(const BuildId *id)
{
    return hash_bytes(0, id->bytes, id->size);
}

uint64_t index_key_of_name(const char *name)
{
    /* A package may hold any unit, whatever it is called. */
    return hash_string(1, ends_with(name, ".dwp") ? ".dwp" : name);
}

uint64_t index_key_of_wreck(const char *name)
{
    return hash_string(2, name);
}

/* `id` is NULL for a file that is too damaged to be read as ELF. */
static bool add_entries(FolderIndex *index, const char *path, const BuildId *id)
{
    const char *name = base_name(path);
    return (!id || VEC_PUSH(&index->entries, (IndexEntry){index_key_of_id(id), path})) &&
           ((id && id->size) ||
            VEC_PUSH(&index->entries, (IndexEntry){index_key_of_wreck(name), path})) &&
           VEC_PUSH(&index->entries, (IndexEntry){index_key_of_name(name), path});
}

static bool add_file(void *context, const char *path, int fd)
{
    FolderIndex *index = context;
    BuildId id;
    if (fd < 0 && !index->forbidden)
        index->forbidden = arena_strdup(&index->arena, path);
    bool is_elf = fd >= 0 && build_id_read(fd, &id);
    if (!is_elf && (fd < 0 || !is_elf_wreck(fd)))
        return true;
    const char *copy = arena_strdup(&index->arena, path);
    return copy && add_entries(index, copy, is_elf ? &id : NULL);
}

void folder_index_build(FolderIndex *index, const Strings *folders, const Archives *archives)
{
    index->built = true;
    /* A store's own folders are looked up by name, and can be far too large to list. */
    VEC_EACH (folder, folders) {
        if (!archives_has(archives, *folder))
            walk_files(*folder, "buildid .build-id", add_file, index);
    }
    VEC_EACH (archive, &archives->all) {
        VEC_EACH (file, &(*archive)->files)
            add_entries(index, file->name, &file->blob->build_id);
    }
    if (!VEC_SORT(&index->entries))
        index->entries.count = 0;
}

const IndexEntry *folder_index_find(const FolderIndex *index, uint64_t key, size_t *count)
{
    const IndexEntry *last = VEC_FLOOR(&index->entries, key);
    size_t before = last ? (size_t)(last - index->entries.items) + 1 : 0;
    for (*count = 0; *count < before && index->entries.items[before - *count - 1].key == key;)
        ++*count;
    return *count ? &index->entries.items[before - *count] : NULL;
}

void folder_index_free(FolderIndex *index)
{
    VEC_FREE(&index->entries);
    arena_free(&index->arena);
    *index = (FolderIndex){0};
}
