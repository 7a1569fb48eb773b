#include "find/address_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>

#include "dwarf/answers.h"
#include "io/cache_limits.h"
#include "io/files.h"

enum { FILE_MAX = 32 << 20, FOLDER_MAX = 256 << 20, FILES_MAX = 4096 };

/* A record with this key holds the stamp and path of another file that the answers depend on. */
static const uint64_t SOURCE_KEY = UINT64_MAX;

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

static bool source_is_unchanged(Reader record)
{
    const uint8_t *stamp = read_bytes(&record, sizeof(FileStamp));
    const char *path = read_string(&record);
    FileStamp now = path ? stamp_at(path) : (FileStamp){0};
    return stamp && path && memcmp(stamp, &now, sizeof now) == 0;
}

/* False if the file is torn, full or outdated. */
static bool load_records(AddressCache *cache)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, cache->path, &status);
    size_t size = fd >= 0 ? min_u64((uint64_t)status.st_size, FILE_MAX) : 0;
    if (!size || !(cache->loaded = allocated(malloc(size))))
        return true;
    cache->size = read_at(fd, 0, cache->loaded, size);
    Reader records = reader_over(cache->loaded, cache->size);
    while (reader_left(&records) && !records.failed) {
        RecordHeader header = {0};
        const uint8_t *start = read_bytes(&records, sizeof header);
        if (start)
            memcpy(&header, start, sizeof header);
        const uint8_t *content = read_bytes(&records, header.size);
        if (content && header.key != SOURCE_KEY)
            map_add(&cache->records, header.key, start);
        else if (content && !source_is_unchanged(reader_over(content, header.size)))
            return false;
    }
    return !records.failed;
}

void address_cache_open(AddressCache *cache, const char *folder, const ElfFile *debug_file)
{
    char hex[BUILD_ID_HEX_SIZE];
    if (!folder || !debug_file->build_id.size)
        return;
    Text path = {0};
    text_printf(&path, "%s/%s-%016" PRIx64 ".v%d", folder, build_id_hex(&debug_file->build_id, hex),
                hash_bytes(debug_file->link_base, &debug_file->stamp, sizeof debug_file->stamp),
                ANSWERS_VERSION);
    if (!(cache->path = path.bytes))
        return;
    Attempt optional;
    attempt_begin(&optional);
    bool usable = load_records(cache);
    if (!attempt_end(&optional, &(Error){0}) || !usable)
        map_free(&cache->records);
    if (!usable)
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

static void append_record(Text *records, uint64_t key, const Text *record)
{
    RecordHeader header = {.size = (uint32_t)record->size, .key = key};
    header.checksum = checksum_of(&header, record->bytes);
    text_append(records, &header, sizeof header);
    text_append(records, record->bytes, record->size);
}

void address_cache_put(AddressCache *cache, uint64_t key, const Text *record)
{
    if (!cache->path || key == SOURCE_KEY || cache->pending.size + record->size > FILE_MAX / 2)
        return;
    text_append(&cache->pending, cache->sources.bytes, cache->sources.size);
    text_truncate(&cache->sources, 0);
    append_record(&cache->pending, key, record);
}

void address_cache_depend(AddressCache *cache, const ElfFile *file)
{
    if (!file->path)
        return;
    AUTO_FREE char *path = resolve_path(file->path);
    AUTO_FREE Text record = {0};
    text_append(&record, &file->stamp, sizeof file->stamp);
    text_append(&record, path ?: file->path, strlen(path ?: file->path) + 1);
    append_record(&cache->sources, SOURCE_KEY, &record);
}

static ItemState judge_file(int folder, const char *name, const struct stat *status, uint64_t *size)
{
    const char *suffix = strrchr(name, '.');
    if (suffix && suffix[1] == 'v' && strtol(suffix + 2, NULL, 10) < ANSWERS_VERSION)
        return ITEM_OUTDATED;
    return S_ISREG(status->st_mode) ? ITEM_CURRENT : ITEM_FOREIGN;
}

static void remove_file(const char *path)
{
    unlink(path);
}

void address_cache_trim(const char *folder)
{
    trim_cache(folder, &(CacheLimits){FOLDER_MAX, FILES_MAX, judge_file, remove_file});
}

void address_cache_flush(AddressCache *cache)
{
    AUTO_FREE Text pending = cache->pending;
    cache->pending = (Text){0};
    AUTO_FREE char *folder =
        pending.size && !pending.failed && !attempt_failed()
            ? allocated(strndup(cache->path, base_name(cache->path) - cache->path))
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
    free(cache->pending.bytes);
    free(cache->sources.bytes);
    free(cache->path);
    free(cache->loaded);
    map_free(&cache->records);
    *cache = (AddressCache){0};
}
