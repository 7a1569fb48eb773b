#include "find/folder_index.h"

#include "archive/reader.h"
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

static bool add_archive(FolderIndex *index, const char *path)
{
    const char *copy = arena_strdup(&index->arena, path);
    if (has_package_ending(path))
        return copy && VEC_PUSH(&index->packages, copy);
    index->unopened = index->unopened ?: copy;
    return true;
}

static bool add_file(void *context, const char *path, int fd)
{
    FolderIndex *index = context;
    BuildId id;
    if (fd < 0 && !index->forbidden)
        index->forbidden = arena_strdup(&index->arena, path);
    bool is_elf = fd >= 0 && build_id_read(fd, &id);
    if (!is_elf && fd >= 0 && has_archive_ending(path))
        return add_archive(index, path);
    if (!is_elf && (fd < 0 || !is_elf_wreck(fd)))
        return true;
    const char *copy = arena_strdup(&index->arena, path);
    return copy && add_entries(index, copy, is_elf ? &id : NULL);
}

typedef struct {
    FolderIndex *index;
    Archives *archives;
    const char *cache;
    Progress *progress;
} Unpacking;

/* A package that cannot be read may be an unrelated one, so the search goes on. */
static void open_packages(void *context)
{
    const Unpacking *job = context;
    FolderIndex *index = job->index;
    VEC_EACH (path, &index->packages) {
        Error error = {0};
        if (attempt_failed() ||
            archives_add(job->archives, *path, job->cache, job->progress, &error))
            continue;
        if (error.code == ERROR_CANCELLED || error.code == ERROR_MEMORY) {
            attempt_fail(error.code, "%s", error.message);
        } else if (!index->broken) {
            size_t named = starts_with(error.message, *path) ? strlen(*path) + strlen(": ") : 0;
            index->broken = *path;
            index->why_broken = arena_strdup(&index->arena, error.message + named);
        }
    }
}

void folder_index_build(FolderIndex *index, const Strings *folders, Archives *archives,
                        const char *cache, Progress *progress)
{
    index->built = true;
    /* A store's own folders are looked up by name, and can be far too large to list. */
    VEC_EACH (folder, folders) {
        if (!archives_has(archives, *folder))
            walk_files(*folder, "buildid .build-id", add_file, index);
    }
    /* Outside any guard, since the progress callback may run Python. */
    if (index->packages.count <= FOLDER_PACKAGES_MAX)
        attempt_assist(attempt_current(), open_packages,
                       &(Unpacking){index, archives, cache, progress});
    else
        index->unopened = index->packages.items[0];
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
    VEC_FREE(&index->packages);
    arena_free(&index->arena);
    *index = (FolderIndex){0};
}
