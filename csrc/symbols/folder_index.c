#include "symbols/folder_index.h"

#include <dirent.h>

#include "base/map.h"
#include "base/text.h"
#include "io/files.h"

uint64_t index_key_of_id(const BuildId *id)
{
    return hash_bytes(0, id->bytes, id->size);
}

uint64_t index_key_of_name(const char *name)
{
    /* A package may hold any unit, whatever it is called. */
    if (ends_with(name, ".dwp"))
        name = ".dwp";
    return hash_bytes(1, name, strlen(name));
}

static bool add_file(void *context, const char *path, int fd)
{
    FolderIndex *index = context;
    BuildId id;
    if (fd < 0 && !index->forbidden)
        index->forbidden = arena_strdup(&index->arena, path);
    if (fd < 0 || !build_id_read(fd, &id))
        return true;
    const char *copy = arena_strdup(&index->arena, path);
    return copy && VEC_PUSH(&index->entries, (IndexEntry){index_key_of_id(&id), copy}) &&
           VEC_PUSH(&index->entries, (IndexEntry){index_key_of_name(base_name(path)), copy});
}

/* A store's own folders are looked up by name, and can be far too large to list. */
static int worth_listing(const struct dirent *entry)
{
    return !in_word_list(". .. buildid .build-id", entry->d_name);
}

static void add_folder(FolderIndex *index, const char *folder)
{
    struct dirent **names;
    int count = scandir(folder, &names, worth_listing, alphasort);
    if (count < 0) {
        note_open_failure(folder);
        walk_files(folder, add_file, index);
        return;
    }
    for (int i = 0; i < count; i++) {
        AUTO_FREE Text path = {0};
        text_printf(&path, "%s/%s", folder, names[i]->d_name);
        walk_files(text_string(&path), add_file, index);
        free(names[i]);
    }
    free(names);
}

const IndexEntry *folder_index_find(FolderIndex *index, const Strings *folders, uint64_t key,
                                    size_t *count)
{
    if (!index->built) {
        index->built = true;
        VEC_EACH (folder, folders)
            add_folder(index, *folder);
        if (!VEC_SORT(&index->entries))
            index->entries.count = 0;
    }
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
