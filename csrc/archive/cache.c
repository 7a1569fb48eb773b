#include "archive/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "base/arena.h"
#include "base/vec.h"
#include "io/cache_limits.h"
#include "io/files.h"

/* Raise it whenever the same archive would give another entry. */
enum { FORMAT_VERSION = 1 };
enum { ENTRIES_MAX = 256, UNLOCKED_AT_FIRST_S = 60 };
static const uint64_t CACHE_BYTES_MAX = (uint64_t)8 << 30;

static const char PARTIAL[] = "partial-", SIZE_LINK[] = "size";

/* For a user whose cache cannot be written, as in a container with a read-only home. */
static const char *spare_cache(char path[PATH_MAX], bool create)
{
    snprintf(path, PATH_MAX, "%s/gdbext-archives-%u", scratch_folder(), geteuid());
    struct stat status;
    if (create && mkdir(path, 0700) != 0 && errno != EEXIST)
        return NULL;
    errno = EPERM;
    return lstat(path, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077)
               ? path
               : NULL;
}

static bool lock_entry(CacheEntry *entry)
{
    entry->fd = open(entry->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (entry->fd >= 0)
        (void)TEMP_FAILURE_RETRY(flock(entry->fd, LOCK_SH));
    return entry->fd >= 0;
}

static void name_entry(char path[PATH_MAX], const char *cache, size_t length, uint64_t key)
{
    snprintf(path, PATH_MAX, "%.*s/%016" PRIx64 ".v%d", (int)length, cache, key, FORMAT_VERSION);
}

static bool find_in(const char *cache, uint64_t key, CacheEntry *entry)
{
    if (!cache)
        return false;
    name_entry(entry->path, cache, strlen(cache), key);
    if (lock_entry(entry))
        futimens(entry->fd, NULL);
    return entry->fd >= 0;
}

bool cache_find(const char *cache, uint64_t key, CacheEntry *entry)
{
    entry->fd = -1;
    return find_in(cache, key, entry) ||
           find_in(spare_cache((char[PATH_MAX]){0}, false), key, entry);
}

static bool begin_in(const char *cache, CacheEntry *entry)
{
    if (!cache || !make_folders(cache))
        return false;
    snprintf(entry->path, sizeof entry->path, "%.4000s/%sXXXXXX", cache, PARTIAL);
    return mkdtemp(entry->path) && lock_entry(entry);
}

bool cache_begin(const char *cache, CacheEntry *entry, Error *error)
{
    entry->fd = -1;
    return begin_in(cache, entry) || begin_in(spare_cache((char[PATH_MAX]){0}, true), entry) ||
           fail_scratch_write(error);
}

void cache_discard(CacheEntry *entry)
{
    AUTO_CLOSE int fd = take_descriptor(&entry->fd);
    /* A file system without locks, such as some NFS mounts, must not fill up either. */
    if (fd < 0 || (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK))
        return;
    unlinkat(fd, CACHE_INDEX, 0);
    DIR *listing = fdopendir(fd);
    if (!listing)
        return;
    fd = -1;
    for (struct dirent *found; (found = readdir(listing));)
        unlinkat(dirfd(listing), found->d_name, 0);
    rmdir(entry->path);
    closedir(listing);
}

/* It is the target of a link, which takes one system call to read. */
static uint64_t size_of(int cache, const char *name)
{
    char path[PATH_MAX], digits[24] = "";
    snprintf(path, sizeof path, "%s/%s", name, SIZE_LINK);
    return readlinkat(cache, path, digits, sizeof digits - 1) > 0 ? strtoull(digits, NULL, 10) : 0;
}

static ItemState judge_entry(int cache, const char *name, const struct stat *status, uint64_t *size)
{
    const char *version = strstr(name, ".v");
    /* A run that was killed leaves a partial entry, but no lock on it. */
    if (starts_with(name, PARTIAL))
        return time(NULL) - status->st_mtime > UNLOCKED_AT_FIRST_S ? ITEM_OUTDATED : ITEM_FOREIGN;
    if (!version)
        return ITEM_FOREIGN;
    *size = size_of(cache, name);
    return strtol(version + 2, NULL, 10) < FORMAT_VERSION ? ITEM_OUTDATED : ITEM_CURRENT;
}

static void remove_entry(const char *path)
{
    CacheEntry entry = {open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    snprintf(entry.path, sizeof entry.path, "%s", path);
    cache_discard(&entry);
}

bool cache_commit(CacheEntry *entry, uint64_t key, uint64_t size)
{
    char final[PATH_MAX], digits[24];
    size_t length = (size_t)(base_name(entry->path) - entry->path) - 1;
    name_entry(final, entry->path, length, key);
    snprintf(digits, sizeof digits, "%" PRIu64, size);
    if (symlinkat(digits, entry->fd, SIZE_LINK) != 0 && errno != EPERM && errno != EOPNOTSUPP)
        return false;
    if (rename(entry->path, final) != 0)
        return false;
    memcpy(entry->path, final, sizeof final);
    final[length] = '\0';
    trim_cache(final, &(CacheLimits){CACHE_BYTES_MAX, ENTRIES_MAX, judge_entry, remove_entry});
    return true;
}
