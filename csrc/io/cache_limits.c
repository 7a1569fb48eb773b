#include "io/cache_limits.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/vec.h"
#include "io/files.h"

typedef struct {
    uint64_t age, size;
    const char *name;
} Item;

static void remove_item(const char *folder, const char *name, const CacheLimits *limits)
{
    char path[PATH_MAX];
    if (name && snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX)
        limits->remove(path);
}

void trim_cache(const char *folder, const CacheLimits *limits)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    CLEANUP(arena_free) Arena names = {0};
    AUTO_VEC VEC(Item) items = {0};
    struct stat status;
    for (struct dirent *found; (found = readdir(listing));) {
        const char *name = found->d_name;
        if (*name == '.' || fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        uint64_t size = (uint64_t)status.st_size;
        ItemState state = limits->judge(dirfd(listing), name, &status, &size);
        if (state == ITEM_OUTDATED)
            remove_item(folder, name, limits);
        else if (state == ITEM_CURRENT)
            VEC_ADD(&items,
                    (Item){~stamp_of(&status).modified_ns, size, arena_strdup(&names, name)});
    }
    closedir(listing);
    if (!VEC_SORT(&items))
        return;
    uint64_t total = 0;
    VEC_EACH (item, &items) {
        total += item->size;
        if (total > limits->bytes_max || (size_t)(item - items.items) >= limits->count_max)
            remove_item(folder, item->name, limits);
    }
}
