#include "archive/extract.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "archive/image.h"
#include "io/files.h"
#include "io/paths.h"

static const uint64_t ELF_BYTES_MAX = (uint64_t)64 << 30;
enum { MANIFEST_BYTES_MAX = 256 << 20 };

/* One file of an image: a layer or a JSON document. */
typedef struct {
    TreeEntries entries;
    bool is_layer;
    const char *json;
    const char *link; /* `docker save` links to a layer that it has written already */
} Part;

typedef struct {
    Extraction *result;
    Arena *arena;
    int folder;
    Progress *progress;
    ArchiveUsage usage;
    uint64_t elf_bytes, manifest_bytes;
} Job;

/* What one archive or OCI layout holds. */
typedef struct {
    Job *job;
    const char *name; /* its path in the outermost archive; empty for that one */
    int depth;
    int layout; /* the directory, or -1 */
    TreeEntries entries;
    Map parts; /* by the hash of their names */
} Contents;

static void contents_free(Contents *contents)
{
    MAP_EACH (slot, &contents->parts)
        VEC_FREE(&((Part *)slot->value)->entries);
    map_free(&contents->parts);
    VEC_FREE(&contents->entries);
}

BlobName blob_name(uint64_t number)
{
    BlobName name;
    snprintf(name.text, sizeof name.text, "%" PRIu64, number);
    return name;
}

static bool save_blob(Job *job, Archive *archive, const Input *content, TreeEntry *entry,
                      uint64_t size, Error *error)
{
    if ((job->elf_bytes += size) > ELF_BYTES_MAX)
        return FAIL(error, ERROR_DAMAGED,
                    "holds over 64 GiB of ELF files, the limit; unpack it, and name the folder");
    Blob *blob = arena_alloc(job->arena, sizeof *blob);
    if (!blob || !VEC_PUSH(&job->result->blobs, blob))
        return fail_memory(error);
    *blob = (Blob){job->result->blobs.count - 1, size};
    AUTO_CLOSE int fd = openat(job->folder, blob_name(blob->number).text,
                               O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot be unpacked into the cache: %s; %s",
                    strerror(errno), next_step(errno, NULL));
    if (!archive_copy(archive, content, fd, error))
        return false;
    if (!build_id_read(fd, &blob->build_id))
        blob->build_id.size = 0;
    entry->blob = blob;
    return true;
}

/* Not a core: it holds no symbols, and private data must not stay in the cache. */
static bool is_wanted_elf(const Input *content)
{
    Elf64_Ehdr header;
    return elf_parse_header(content->head, content->head_size, &header) && header.e_type != ET_CORE;
}

/* Adds a member to `entries`. For a file that is not ELF, `content` is left for the caller. */
static bool add_member(Job *job, Archive *archive, const ArchiveMember *member,
                       TreeEntries *entries, Input *content, Error *error)
{
    TreeEntry entry = {member->kind, arena_strdup(job->arena, member->name),
                       *member->target ? arena_strdup(job->arena, member->target) : ""};
    content->head_size = 0;
    bool has_content =
        member->kind == MEMBER_FILE || (member->kind == MEMBER_HARD_LINK && member->size);
    if (has_content && !archive_content(archive, content, error))
        return false;
    if (is_wanted_elf(content) && !save_blob(job, archive, content, &entry, member->size, error))
        return false;
    if (entry.blob)
        content->head_size = 0;
    return (entry.name && entry.target && VEC_PUSH(entries, entry)) || fail_memory(error);
}

/* A layer, or the part of a package that is installed. Archives in there are only data. */
static bool read_files(Job *job, Input *input, bool is_layer, TreeEntries *entries, Error *error)
{
    CLEANUP(close_archive_at) Archive *archive = archive_open(input, &job->usage, is_layer, error);
    Input content;
    for (ArchiveMember member; archive && archive_next(archive, &member, error);) {
        if (!member.name)
            return true;
        if (!add_member(job, archive, &member, entries, &content, error))
            break;
    }
    return false;
}

static bool read_json(Job *job, Input *input, uint64_t size, Part *part, Error *error)
{
    if (size > MANIFEST_MAX || (job->manifest_bytes += size) > MANIFEST_BYTES_MAX)
        return true;
    char *json = arena_alloc(job->arena, size + 1);
    size_t got;
    part->json = json;
    return json ? input_read(input, 0, (uint8_t *)json, size, &got, error) : fail_memory(error);
}

static Part *add_part(Contents *contents, const char *name, Error *error)
{
    Part *part = map_get(&contents->parts, hash_string(0, name));
    if (part)
        VEC_FREE(&part->entries);
    else if (!(part = arena_alloc(contents->job->arena, sizeof *part)) ||
             !map_put(&contents->parts, hash_string(0, name), part)) {
        fail_memory(error);
        return NULL;
    }
    *part = (Part){0};
    return part;
}

static bool read_part(Contents *contents, const char *name, Input *input, uint64_t size,
                      Error *error)
{
    Part *part = add_part(contents, name, error);
    if (!part)
        return false;
    Error failure = {0};
    if (!is_blob_name(name) || input->head[0] == '{')
        return read_json(contents->job, input, size, part, error);
    part->is_layer = read_files(contents->job, input, true, &part->entries, &failure);
    if (part->is_layer || failure.code == ERROR_NOT_A_DUMP)
        return true;
    *error = failure;
    return fail_about_member(name, error);
}

/* `*part` is NULL if there is none. A directory's files are read only now, since it may hold more
 * than its index names. */
static bool find_part(Contents *contents, const char *name, const Part **part, Error *error)
{
    *part = map_get(&contents->parts, hash_string(0, name));
    if (*part && (*part)->link)
        *part = map_get(&contents->parts, hash_string(0, (*part)->link));
    if (*part || contents->layout < 0 || strstr(name, "..") || *name == '/')
        return true;
    struct stat status;
    int fd = open_regular(contents->layout, name, &status);
    if (fd < 0 && means_absent(errno))
        return true;
    CLEANUP(input_close) Input input;
    if (!input_adopt(&input, fd, contents->job->progress, error))
        return fail_about_member(name, error);
    if (!read_part(contents, name, &input, input.size, error))
        return false;
    *part = map_get(&contents->parts, hash_string(0, name));
    return true;
}

static bool find_manifest(void *context, const char *name, const char **json, Error *error)
{
    const Part *part;
    bool found = find_part(context, name, &part, error);
    *json = found && part ? part->json ?: "" : NULL;
    return found;
}

static Node *add_root(const Contents *contents, const char *image, Error *error)
{
    Job *job = contents->job;
    const char *name = arena_printf(job->arena, "%s%s%s", contents->name,
                                    *contents->name && *image ? "/" : "", image);
    if (!name)
        fail_memory(error);
    return name ? file_tree_add_root(&job->result->tree, name, error) : NULL;
}

static bool count_layers(Contents *contents, const Image *image, size_t *count, Error *error)
{
    *count = 0;
    VEC_EACH (name, &image->layers) {
        const Part *part;
        if (!find_part(contents, *name, &part, error))
            return false;
        *count += part && part->is_layer;
    }
    return true;
}

static bool add_image(Contents *contents, const Image *image, const char *name, Error *error)
{
    Job *job = contents->job;
    Node *root = add_root(contents, name, error);
    VEC_EACH (layer, &image->layers) {
        const Part *part;
        if (!root || !find_part(contents, *layer, &part, error))
            return false;
        if (!part || !part->is_layer)
            return FAIL(error, ERROR_DAMAGED,
                        "is an image whose layer %.100s is missing, encrypted or damaged; save the "
                        "image again",
                        *layer);
        if (!progress_tick(job->progress, "Reading the image", job->result->tree.nodes.count, 0))
            return fail_cancelled(error);
        if (!file_tree_apply(&job->result->tree, root, &part->entries, true, error))
            return false;
    }
    return root != NULL;
}

static bool add_images(Contents *contents, const Images *images, Error *error)
{
    /* containerd saves the manifests of platforms whose layers it has never pulled. */
    AUTO_VEC VEC(const Image *) present = {0};
    VEC_EACH (image, images) {
        size_t count;
        if (!count_layers(contents, image, &count, error))
            return false;
        if (count && !VEC_PUSH(&present, image))
            return fail_memory(error);
    }
    if (!present.count)
        return FAIL(error, ERROR_DAMAGED, "is an image without its layers; save the image again");
    if (present.count == 1)
        return add_image(contents, present.items[0], "", error);
    for (size_t i = 0; i < present.count; i++) {
        const Image *image = present.items[i];
        const char *name = arena_printf(contents->job->arena, "[%zu%s%s]", i + 1,
                                        *image->name ? "-" : "", image->name);
        if (name ? !add_image(contents, image, name, error) : !fail_memory(error))
            return false;
    }
    return true;
}

/* Gives what was read its place in the tree. */
static bool add_contents(Contents *contents, Error *error)
{
    Job *job = contents->job;
    CLEANUP(images_free) Images images = {0};
    if (!images_read(find_manifest, contents, job->arena, &images, error))
        return false;
    if (images.count)
        return add_images(contents, &images, error);
    MAP_EACH (slot, &contents->parts) {
        if (((Part *)slot->value)->is_layer)
            return FAIL(error, ERROR_DAMAGED,
                        "has the layers of an image, but no manifest; save the image again");
    }
    Node *root = add_root(contents, "", error);
    return root && file_tree_apply(&job->result->tree, root, &contents->entries, false, error);
}

static bool is_payload(ArchiveFormat format, const char *name)
{
    return format == ARCHIVE_RPM || (format == ARCHIVE_DEB && starts_with(name, "data.tar")) ||
           (format == ARCHIVE_ZIP && starts_with(name, "pkg-") && ends_with(name, ".tar.zst"));
}

/* As in a CI job's artifact with dist/shop.deb. A root file system's own archives, such as
 * usr/share/go/testdata/bad.tar, are only data, and may be damaged on purpose. */
static bool is_inner_package(const char *name)
{
    static const char *const system[] = {"usr/", "opt/", "var/", "home/", "root/", "lib/", NULL};
    return !starts_with_any(name, system) && has_archive_ending(name);
}

static bool read_archive(Job *job, Input *input, const char *name, int depth, Error *error);

static bool read_inner_package(const Contents *outer, const char *name, Input *input, Error *error)
{
    const char *path =
        arena_printf(outer->job->arena, "%s%s%s", outer->name, *outer->name ? "/" : "", name);
    Error failure = {0};
    if (!path)
        return fail_memory(error);
    if (read_archive(outer->job, input, path, outer->depth + 1, &failure) ||
        failure.code == ERROR_NOT_A_DUMP)
        return true;
    *error = failure;
    return fail_about_member(name, error);
}

static bool add_layer_link(Contents *contents, const ArchiveMember *member, Error *error)
{
    Arena *arena = contents->job->arena;
    int folder = member->kind == MEMBER_SYMLINK ? folder_length(member->name) : 0;
    AUTO_FREE Text path = {0};
    append_normal_path(&path,
                       arena_printf(arena, "%.*s%s", folder, member->name, member->target) ?: "");
    Part *part = add_part(contents, member->name, error);
    if (part && path.size)
        part->link = arena_strdup(arena, path.bytes + 1);
    return part != NULL;
}

static bool read_member(Contents *contents, Archive *archive, const ArchiveMember *member,
                        bool *has_payload, Error *error)
{
    Job *job = contents->job;
    const char *name = member->name;
    ArchiveFormat format = archive_format_in(archive);
    Input content;
    if (member->kind == MEMBER_FILE && is_payload(format, name)) {
        *has_payload = true;
        if (archive_content(archive, &content, error) &&
            read_files(job, &content, false, &contents->entries, error)) {
            /* A zip's checksum is verified when the member's end is read. */
            size_t got;
            return input_read(&content, content.size, content.head, 1, &got, error);
        }
        return error->code == ERROR_NOT_A_DUMP &&
               FAIL(error, ERROR_DAMAGED,
                    "is a package whose content is damaged or compressed in an unknown way; copy "
                    "it again, or unpack it");
    }
    if (!add_member(job, archive, member, &contents->entries, &content, error))
        return false;
    if (*member->target && is_blob_name(name))
        return add_layer_link(contents, member, error);
    if (!content.head_size || format == ARCHIVE_DEB)
        return true;
    if (is_blob_name(name) || in_word_list("oci-layout index.json manifest.json", name))
        return read_part(contents, name, &content, member->size, error);
    return !is_inner_package(name) || read_inner_package(contents, name, &content, error);
}

static bool read_archive(Job *job, Input *input, const char *name, int depth, Error *error)
{
    CLEANUP(close_archive_at) Archive *archive = archive_open(input, &job->usage, false, error);
    if (!archive || (depth >= ARCHIVE_DEPTH_MAX && !fail_too_deep(error)))
        return false;
    CLEANUP(contents_free) Contents contents = {job, name, depth, .layout = -1};
    ArchiveFormat format = archive_format_in(archive);
    bool has_payload = format != ARCHIVE_DEB && format != ARCHIVE_RPM;
    for (ArchiveMember member; archive_next(archive, &member, error);) {
        if (!member.name)
            return has_payload
                       ? add_contents(&contents, error)
                       : FAIL(error, ERROR_DAMAGED,
                              "is a package that is cut off before its files; copy it again");
        if (!read_member(&contents, archive, &member, &has_payload, error))
            break;
    }
    return false;
}

bool extract(int source, int folder, Progress *progress, Extraction *extraction, Error *error)
{
    Job job = {extraction, &extraction->tree.arena, folder, progress};
    struct stat status;
    if (fstat(source, &status) == 0 && S_ISDIR(status.st_mode)) {
        CLEANUP(contents_free) Contents contents = {&job, "", .layout = source};
        return add_contents(&contents, error);
    }
    CLEANUP(input_close) Input input;
    return input_adopt(&input, fcntl(source, F_DUPFD_CLOEXEC, 0), progress, error) &&
           read_archive(&job, &input, "", 0, error);
}

void extraction_free(Extraction *extraction)
{
    VEC_FREE(&extraction->blobs);
    file_tree_free(&extraction->tree);
}
