#include "symbols/address_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>

#include "io/files.h"

/* Raise it whenever the same debug file would give other answers, or they are encoded otherwise. */
enum { FORMAT_VERSION = 2 };
enum { FILE_MAX = 32 << 20, FOLDER_MAX = 256 << 20, FILES_MAX = 4096 };

typedef struct {
    uint32_t checksum; /* of all that follows it */
    uint32_t size;
    uint64_t key;
} RecordHeader;

static uint32_t checksum_of(const RecordHeader *header, const void *content)
{
    uint32_t checksum =
        libdeflate_crc32(0, &header->size, sizeof *header - sizeof header->checksum);
    return header->size ? libdeflate_crc32(checksum, content, header->size) : checksum;
}

void address_cache_open(AddressCache *cache, const char *folder, const ElfFile *debug_file)
{
    char hex[BUILD_ID_HEX_SIZE];
    if (!folder || !debug_file->build_id.size ||
        asprintf(&cache->path, "%s/%s-%zu.v%d", folder, build_id_hex(&debug_file->build_id, hex),
                 debug_file->bytes.size, FORMAT_VERSION) < 0) {
        cache->path = NULL;
        return;
    }
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, cache->path, &status);
    size_t size = fd >= 0 ? min_u64((uint64_t)status.st_size, FILE_MAX) : 0;
    if (!size || !(cache->loaded = malloc(size)))
        return;
    Reader records = reader_over(cache->loaded, read_at(fd, 0, cache->loaded, size));
    while (reader_left(&records) && !records.failed) {
        RecordHeader header = {0};
        const uint8_t *start = read_bytes(&records, sizeof header);
        if (start)
            memcpy(&header, start, sizeof header);
        if (read_bytes(&records, header.size))
            map_put(&cache->records, header.key, start);
    }
    if (records.failed) /* torn or full: what is appended would never be reached */
        unlink(cache->path);
}

bool address_cache_get(const AddressCache *cache, uint64_t key, Reader *record)
{
    const uint8_t *start = map_get(&cache->records, key);
    if (!start)
        return false;
    RecordHeader header;
    memcpy(&header, start, sizeof header);
    *record = reader_over(start + sizeof header, header.size);
    return header.checksum == checksum_of(&header, record->bytes);
}

void address_cache_put(AddressCache *cache, uint64_t key, const Text *record)
{
    if (!cache->path || record->failed || cache->pending.size + record->size > FILE_MAX / 2)
        return;
    RecordHeader header = {.size = (uint32_t)record->size, .key = key};
    header.checksum = checksum_of(&header, record->bytes);
    text_append(&cache->pending, &header, sizeof header);
    text_append(&cache->pending, record->bytes, record->size);
}

void address_cache_trim(const char *folder)
{
    typedef struct {
        uint64_t age, size;
        const char *name;
    } Entry;
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    CLEANUP(arena_free) Arena names = {0};
    AUTO_VEC VEC(Entry) entries = {0};
    struct stat status;
    for (struct dirent *found; (found = readdir(listing));) {
        if (fstatat(dirfd(listing), found->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            (void)VEC_PUSH(&entries, (Entry){~(uint64_t)status.st_mtime, (uint64_t)status.st_size,
                                             arena_strdup(&names, found->d_name)});
    }
    (void)VEC_SORT(&entries);
    uint64_t total = 0;
    VEC_EACH (entry, &entries) {
        total += entry->size;
        if (entry->name && (total > FOLDER_MAX || entry - entries.items >= FILES_MAX))
            unlinkat(dirfd(listing), entry->name, 0);
    }
    closedir(listing);
}

void address_cache_flush(AddressCache *cache)
{
    AUTO_FREE Text pending = cache->pending;
    cache->pending = (Text){0};
    AUTO_FREE char *folder = pending.size && !pending.failed
                                 ? strndup(cache->path, base_name(cache->path) - cache->path)
                                 : NULL;
    if (!folder || !make_folders(folder))
        return;
    AUTO_CLOSE int fd =
        open(cache->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0)
        return;
    uint64_t before = (uint64_t)lseek(fd, 0, SEEK_END);
    if (write(fd, pending.bytes, pending.size) != (ssize_t)pending.size)
        unlink(cache->path);
    else if (!before || before >> 20 != (before + pending.size) >> 20) /* at each new MiB */
        cache->has_grown = true;
}

void address_cache_close(AddressCache *cache)
{
    address_cache_flush(cache);
    free(cache->path);
    free(cache->loaded);
    map_free(&cache->records);
    *cache = (AddressCache){0};
}
