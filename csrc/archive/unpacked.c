#include "archive/unpacked.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>

#include "archive/extract.h"
#include "io/codec.h"
#include "io/files.h"
#include "io/paths.h"

/* The index is a checksum, then records that each start with one of these. A file or link belongs
 * to the root before it. */
enum { ROOT = 'r', FILE_RECORD = 'f', LINK = 'l' };
enum { INDEX_MAX = 1 << 30, CHECKSUM = 4 };

static void add_record(Text *index, char kind, const char *name)
{
    text_append(index, &kind, 1);
    text_append(index, name, strlen(name) + 1);
}

static void add_node(Text *index, const FileTree *tree, const Node *node, const char *path)
{
    const Node *end = file_tree_follow(tree, node);
    const Blob *blob = blob_of(node);
    if (blob) {
        add_record(index, FILE_RECORD, path);
        text_append(index, (uint64_t[]){blob->number, blob->size}, 2 * sizeof(uint64_t));
        text_append(index, &blob->build_id, 1 + blob->build_id.size);
    } else if (node->kind == MEMBER_SYMLINK && end &&
               (blob_of(end) || end->kind == MEMBER_FOLDER)) {
        /* Its final target, since the links and folders on the way may be left out. */
        AUTO_FREE Text target = {0};
        text_add(&target, "/");
        file_tree_path_of(tree, end, &target);
        add_record(index, LINK, path);
        text_append(index, text_string(&target), target.size + 1);
    }
}

/* Also removes the files that later layers have replaced. Returns the size of the others. */
static uint64_t write_index(const Extraction *extraction, int folder, Text *index)
{
    const FileTree *tree = &extraction->tree;
    CLEANUP(map_free) Map used = {0};
    AUTO_FREE Text path = {0};
    text_append(index, &(uint32_t){0}, CHECKSUM);
    VEC_EACH (each, &tree->nodes) { /* a root's nodes follow it */
        const Node *node = *each;
        text_truncate(&path, 0);
        if (!node->parent)
            add_record(index, ROOT, node->name);
        if ((!blob_of(node) && node->kind != MEMBER_SYMLINK) ||
            !file_tree_path_of(tree, node, &path) || index->size > INDEX_MAX)
            continue;
        add_node(index, tree, node, text_string(&path));
        if (blob_of(node))
            map_add(&used, blob_of(node)->number, node);
    }
    uint64_t size = index->size;
    VEC_EACH (blob, &extraction->blobs) {
        if (map_get(&used, (*blob)->number))
            size += (*blob)->size;
        else
            unlinkat(folder, blob_name((*blob)->number).text, 0);
    }
    if (!index->failed) {
        uint32_t checksum = libdeflate_crc32(0, index->bytes + CHECKSUM, index->size - CHECKSUM);
        memcpy(index->bytes, &checksum, CHECKSUM);
    }
    return size;
}

/* NULL unless its file is still in the cache, whole. */
static const Blob *load_blob(Unpacked *unpacked, Reader *records)
{
    Blob *blob = arena_alloc(&unpacked->tree.arena, sizeof *blob);
    if (!blob)
        return NULL;
    blob->number = read_uint(records, 8);
    blob->size = read_uint(records, 8);
    size_t id_size = read_byte(records);
    const uint8_t *id = read_bytes(records, id_size);
    if (id && id_size)
        build_id_set(&blob->build_id, id, id_size);
    BlobName name = blob_name(blob->number);
    blob->path = arena_printf(&unpacked->tree.arena, "%s/%s", unpacked->entry.path, name.text);
    struct stat status;
    bool is_whole = fstatat(unpacked->entry.fd, name.text, &status, 0) == 0 &&
                    (uint64_t)status.st_size == blob->size;
    return is_whole && blob->path ? blob : NULL;
}

static bool load_root(Unpacked *unpacked, const char *name, TreeEntries *entries)
{
    FileTree *tree = &unpacked->tree;
    Error error;
    Node *root = file_tree_add_root(tree, name, &error);
    if (!root || !VEC_PUSH(&unpacked->roots, root) ||
        !file_tree_apply(tree, root, entries, false, &error))
        return false;
    VEC_EACH (entry, entries) {
        UnpackedFile file = {NULL, entry->blob ?: blob_of(file_tree_find(tree, root, entry->name)),
                             .is_link = !entry->blob};
        if (!file.blob)
            continue;
        file.name = arena_printf(&tree->arena, "%s/%s%s%s", unpacked->name, name, *name ? "/" : "",
                                 entry->name);
        if (!file.name || !VEC_PUSH(&unpacked->files, file) ||
            (*name && !map_put(&unpacked->by_name, hash_string(0, file.name), file.blob)))
            return false;
    }
    entries->count = 0;
    return true;
}

static bool load_records(Unpacked *unpacked, Reader records)
{
    AUTO_VEC TreeEntries entries = {0};
    const char *root = NULL;
    while (reader_left(&records)) {
        uint8_t kind = read_byte(&records);
        TreeEntry entry = {kind == LINK ? MEMBER_SYMLINK : MEMBER_FILE, read_string(&records), ""};
        if (kind == LINK)
            entry.target = read_string(&records);
        if (records.failed || !entry.name || !entry.target ||
            (kind == FILE_RECORD && !(entry.blob = load_blob(unpacked, &records))) ||
            (kind == ROOT && root && !load_root(unpacked, root, &entries)) ||
            ((kind == LINK || kind == FILE_RECORD) && !VEC_PUSH(&entries, entry)))
            return false;
        root = kind == ROOT ? entry.name : root;
    }
    return root && load_root(unpacked, root, &entries);
}

static void forget_files(Unpacked *unpacked)
{
    VEC_FREE(&unpacked->files);
    VEC_FREE(&unpacked->roots);
    map_free(&unpacked->by_name);
    file_tree_free(&unpacked->tree);
    unpacked->tree = (FileTree){0};
}

/* False if the entry is damaged or has lost a file. */
static bool load(Unpacked *unpacked)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(unpacked->entry.fd, CACHE_INDEX, &status);
    size_t size = fd >= 0 && status.st_size <= INDEX_MAX ? (size_t)status.st_size : 0;
    uint8_t *bytes = size > CHECKSUM ? arena_alloc(&unpacked->tree.arena, size) : NULL;
    Reader records = reader_over(bytes, bytes ? read_at(fd, 0, bytes, size) : 0);
    uint32_t checksum = (uint32_t)read_uint(&records, CHECKSUM);
    if (!records.failed && checksum == libdeflate_crc32(0, bytes + CHECKSUM, size - CHECKSUM) &&
        load_records(unpacked, records))
        return true;
    forget_files(unpacked);
    return false;
}

/* An OCI layout's blobs are named by their content, so only its index changes. */
static bool find_key(int source, uint64_t *key)
{
    struct stat status;
    if (fstat(source, &status) != 0 ||
        (S_ISDIR(status.st_mode) && fstatat(source, "index.json", &status, 0) != 0))
        return false;
    FileStamp stamp = stamp_of(&status);
    *key = hash_bytes(status.st_dev, &stamp, sizeof stamp);
    return true;
}

static bool fill_entry(Unpacked *unpacked, int source, Progress *progress, uint64_t *size,
                       Error *error)
{
    CacheEntry *entry = &unpacked->entry;
    CLEANUP(extraction_free) Extraction extraction = {0};
    if (!extract(source, entry->fd, progress, &extraction, error))
        return false;
    AUTO_FREE Text index = {0};
    *size = write_index(&extraction, entry->fd, &index);
    uint64_t key;
    if (!find_key(source, &key) || key != unpacked->key)
        return FAIL(error, ERROR_CHANGED, "changed while it was being read; try again");
    if (index.size > INDEX_MAX)
        return FAIL(error, ERROR_DAMAGED, "has over 1 GiB of paths, the limit; save fewer images");
    if (attempt_failed()) /* whose error takes the place of this one */
        return fail_memory(error);
    AUTO_CLOSE int fd = openat(entry->fd, CACHE_INDEX, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !write_at(fd, 0, index.bytes, index.size))
        return FAIL(error, ERROR_SYSTEM, "cannot be unpacked into %.200s: %s; %s", entry->path,
                    strerror(errno), next_step(errno, NULL));
    return true;
}

/* Where another run has been faster, its entry takes the place of this one's. */
static bool commit_and_load(Unpacked *unpacked, const char *cache, uint64_t size)
{
    if (cache_commit(&unpacked->entry, unpacked->key, size))
        return load(unpacked);
    CacheEntry own = unpacked->entry;
    if (cache_find(cache, unpacked->key, &unpacked->entry) && load(unpacked)) {
        cache_discard(&own);
        return true;
    }
    close_descriptor_at(&unpacked->entry.fd);
    unpacked->entry = own;
    return load(unpacked);
}

static bool unpack(Unpacked *unpacked, int source, const char *cache, Progress *progress,
                   Error *error)
{
    CacheEntry *entry = &unpacked->entry;
    if (!find_key(source, &unpacked->key))
        return FAIL(error, ERROR_DAMAGED,
                    "is an OCI layout without index.json; save the image again");
    if (cache_find(cache, unpacked->key, entry) && load(unpacked))
        return true;
    if (attempt_failed())
        return fail_memory(error);
    cache_discard(entry);
    uint64_t size;
    if (cache_begin(cache, entry, error) && fill_entry(unpacked, source, progress, &size, error) &&
        (commit_and_load(unpacked, cache, size) ||
         FAIL(error, ERROR_SYSTEM, "cannot be read back from %.200s; check that disk",
              entry->path)))
        return true;
    cache_discard(entry);
    return false;
}

bool is_oci_layout(const char *folder)
{
    char marker[PATH_MAX];
    snprintf(marker, sizeof marker, "%s/oci-layout", folder);
    return access(marker, F_OK) == 0;
}

/* -1 for what is certainly no archive, and for what cannot be opened: the search reports that. */
static int open_source(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    if (fd < 0 && errno == EISDIR)
        return is_oci_layout(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    uint8_t head[ARCHIVE_HEAD];
    size_t size = fd < 0 ? 0 : read_at(fd, 0, head, sizeof head);
    bool may_be_archive =
        archive_format_of(head, size) || codec_for(head, size) || has_archive_ending(path);
    return may_be_archive ? take_descriptor(&fd) : -1;
}

bool unpacked_open(const char *path, int fd, const char *cache, Progress *progress,
                   Unpacked **result, Error *error)
{
    *result = NULL;
    AUTO_CLOSE int opened = fd < 0 ? open_source(path) : -1;
    if (fd < 0 && opened < 0)
        return true;
    CLEANUP(close_unpacked_at) Unpacked *unpacked = allocated(calloc(1, sizeof *unpacked));
    if (!unpacked)
        return fail_memory(error);
    unpacked->entry.fd = -1;
    if (!(unpacked->name = allocated(strdup(path))))
        return fail_memory(error);
    Error cause = {0};
    if (unpack(unpacked, fd < 0 ? opened : fd, cache, progress, &cause))
        *result = TAKE(unpacked);
    if (cause.code == ERROR_NOT_A_DUMP && has_archive_ending(path)) /* such as an error page */
        error_set(&cause, ERROR_DAMAGED,
                  "is not an archive that gdbext can read; download it again, or unpack it");
    return *result || cause.code == ERROR_NOT_A_DUMP ||
           FAIL(error, cause.code, "%.200s: %s", path, cause.message);
}

void unpacked_close(Unpacked *unpacked)
{
    if (!unpacked)
        return;
    forget_files(unpacked);
    close_descriptor_at(&unpacked->entry.fd);
    free((char *)unpacked->name);
    free(unpacked);
}

const Blob *unpacked_find(const Unpacked *unpacked, const char *name)
{
    size_t length = strlen(unpacked->name);
    if (strncmp(name, unpacked->name, length) != 0 || name[length] != '/')
        return NULL;
    const Blob *found = map_get(&unpacked->by_name, hash_string(0, name));
    if (found)
        return found;
    VEC_EACH (root, &unpacked->roots) {
        const Blob *blob = blob_of(file_tree_find(&unpacked->tree, *root, name + length));
        if (blob && found && blob->number != found->number)
            return NULL;
        found = blob ?: found;
    }
    return found;
}
