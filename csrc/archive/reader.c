#include "archive/reader.h"

#include <errno.h>
#include <string.h>

#include "archive/library.h"
#include "base/vec.h"
#include "io/files.h"
#include "io/paths.h"
#include "io/stream.h"

enum {
    BUFFER = 128 << 10,
    SMALL_READ = 16 << 10,
    TAR_BLOCK = 512,
    EMPTY_ZIP = 22,
    NAME_BYTES_MAX = 512 << 20
};
static const uint64_t BYTES_MAX = (uint64_t)1 << 42;

struct Archive {
    const Libarchive *library;
    struct archive *handle; /* NULL for an empty zip */
    bool is_broken;         /* a call into the library did not return */
    ArchiveFormat format;
    ArchiveUsage *usage;
    bool is_layer;
    bool owes_member; /* a zip starts with one, and none has been read yet */
    Input *input;
    Stream *stream;
    Input copy;     /* of a zip that came as a stream, since its directory is at its end */
    size_t pending; /* bytes in `buffer` that libarchive has not been given yet */
    size_t given;   /* what it was given last */
    bool has_jumped;
    Error fault; /* of the stream, which libarchive knows only as "failed" */

    ArchiveMember member;
    Text name;
    uint64_t content_end; /* within the archive */
    uint64_t position;    /* within the member */
    const uint8_t *block;
    size_t block_size;
    uint64_t block_offset; /* past `position` where a sparse member has a hole */
    bool member_ended, is_encrypted;

    uint8_t buffer[BUFFER];
};

static bool has_magic(const uint8_t *head, size_t size, size_t offset, const char *magic)
{
    return size >= offset + strlen(magic) && memcmp(head + offset, magic, strlen(magic)) == 0;
}

/* The oldest tar format has no magic number, only this checksum. */
static bool has_tar_checksum(const uint8_t *head)
{
    enum { FIELD = 148, FIELD_SIZE = 8 };
    char digits[FIELD_SIZE + 1] = "";
    memcpy(digits, head + FIELD, FIELD_SIZE);
    unsigned long stated = strtoul(digits, NULL, 8), sum = 0;
    for (size_t i = 0; stated && i < TAR_BLOCK; i++)
        sum += i - FIELD < FIELD_SIZE ? ' ' : head[i];
    return stated && stated == sum && memchr(head, 0, FIELD);
}

ArchiveFormat archive_format_of(const uint8_t *head, size_t size)
{
    if (has_magic(head, size, 0, "PK\3\4") || has_magic(head, size, 0, "PK\5\6") ||
        has_magic(head, size, 0, "PK\7\10"))
        return ARCHIVE_ZIP;
    if (has_magic(head, size, 0, "!<arch>\ndebian-binary"))
        return ARCHIVE_DEB;
    if (has_magic(head, size, 0, "\xed\xab\xee\xdb"))
        return ARCHIVE_RPM;
    if ((has_magic(head, size, 257, "ustar") && !head[256]) ||
        (size >= TAR_BLOCK && has_tar_checksum(head)))
        return ARCHIVE_TAR;
    return has_magic(head, size, 0, "07070") ? ARCHIVE_CPIO : ARCHIVE_NONE;
}

bool has_package_ending(const char *path)
{
    return in_word_list(".deb .ddeb .rpm", strrchr(base_name(path), '.') ?: "");
}

bool has_archive_ending(const char *path)
{
    const char *name = base_name(path), *tar = strstr(name, ".tar.");
    return has_package_ending(path) ||
           in_word_list(".whl .conda .zip .tar .tgz .txz .7z", strrchr(name, '.') ?: "") ||
           (tar && in_word_list(".tar.gz .tar.xz .tar.zst .tar.bz2 .tar.lz4", tar));
}

/* As in blobs/sha256/DIGEST, DIGEST/layer.tar or DIGEST.tar.gz. */
bool is_blob_name(const char *name)
{
    enum { DIGEST = 64 };
    if (starts_with(name, "blobs/sha"))
        return true;
    return strspn(name, HEX_DIGITS) == DIGEST &&
           in_word_list("/layer.tar .tar .tar.gz", name + DIGEST);
}

bool fail_about_member(const char *name, Error *error)
{
    Error cause = *error;
    if (cause.code == ERROR_DAMAGED || cause.code == ERROR_NOT_A_DUMP)
        error_set(error, cause.code, "%.150s: %s", name, cause.message);
    return false;
}

static bool fail_damaged(const char *how, Error *error)
{
    return FAIL(error, ERROR_DAMAGED, "is a damaged or cut-off archive (%.200s); copy it again",
                how);
}

static bool fail_too_large(Error *error)
{
    return FAIL(error, ERROR_DAMAGED,
                "holds over 4 TiB, the limit; extract the files that you need");
}

static bool fail_library(const Archive *archive, Error *error)
{
    if (archive->is_broken || !archive->handle) /* the attempt has the real cause */
        return fail_memory(error);
    const char *how = archive->library->archive_error_string(archive->handle) ?: "bad data";
    if (archive->fault.code)
        *error = archive->fault;
    else if (archive->library->archive_errno(archive->handle) == ENOMEM)
        fail_memory(error);
    else if (starts_with(how, "Unsupported ZIP compression"))
        error_set(error, ERROR_DAMAGED, "cannot be read (%.100s); unpack it with unzip or 7z", how);
    else
        fail_damaged(starts_with(how, "Unrecognized") ? "no list of members" : how, error);
    return false;
}

static bool is_seekable(const Archive *archive)
{
    return !archive->input->is_pipe && !stream_is_compressed(archive->stream);
}

static bool fill(Archive *archive, size_t size, size_t *got, Error *error)
{
    const Input *input = archive->input;
    uint64_t position = stream_position(archive->stream);

    *got = 0;
    if (!progress_tick(input->progress, "Reading the archive", position,
                       is_seekable(archive) ? input->size : 0))
        return fail_cancelled(error);
    return (position <= BYTES_MAX || fail_too_large(error)) &&
           stream_read(archive->stream, archive->buffer, size, got, error);
}

typedef struct {
    Archive *archive;
    int (*work)(Archive *archive);
    int result;
} Call;

static void run_call(void *context)
{
    Call *call = context;
    call->result = call->work(call->archive);
    call->archive->is_broken = false;
}

/* When memory runs out, libarchive may crash or abort, which must not end the user's gdb. */
static int guarded(Archive *archive, int (*work)(Archive *archive))
{
    Call call = {archive, work, ARCHIVE_FATAL};
    if (archive->is_broken)
        return ARCHIVE_FATAL;
    archive->is_broken = true;
    attempt_guard(run_call, &call, "the archive");
    return call.result;
}

static void refill(void *context)
{
    Archive *archive = context;
    /* After a jump, often only a header is wanted. */
    fill(archive, archive->has_jumped ? SMALL_READ : BUFFER, &archive->pending, &archive->fault);
}

static la_ssize_t on_read(struct archive *handle, void *context, const void **bytes)
{
    Archive *archive = context;
    /* Outside the guard, since the progress callback may run Python. */
    if (!archive->pending && !archive->fault.code)
        attempt_assist(attempt_current(), refill, archive);
    size_t got = archive->pending;
    archive->pending = 0;
    archive->has_jumped = false;
    *bytes = archive->buffer;
    /* Members before a fault are still read: the fault is reported when they are used up. */
    if (!got && archive->fault.code)
        return ARCHIVE_FATAL;
    /* umoci ends a layer with its last file's last byte, without padding to a whole block. */
    uint64_t position = stream_position(archive->stream);
    if (!got && archive->is_layer && position == archive->content_end) {
        memset(archive->buffer, 0, got = -position % TAR_BLOCK);
        archive->content_end = 0;
    }
    return (la_ssize_t)(archive->given = got);
}

static la_int64_t on_seek(struct archive *handle, void *context, la_int64_t offset, int whence)
{
    Archive *archive = context;
    uint64_t base = whence == SEEK_SET   ? 0
                    : whence == SEEK_END ? archive->input->size
                                         : stream_position(archive->stream) - archive->pending;
    archive->pending = 0;
    archive->has_jumped = true;
    return stream_approach(archive->stream, base + (uint64_t)offset, &archive->fault)
               ? (la_int64_t)stream_position(archive->stream)
               : ARCHIVE_FATAL;
}

static la_int64_t on_skip(struct archive *handle, void *context, la_int64_t size)
{
    Archive *archive = context;
    la_int64_t before = (la_int64_t)(stream_position(archive->stream) - archive->pending);
    return on_seek(handle, context, size, SEEK_CUR) - before;
}

static bool make_seekable(Archive *archive, Error *error)
{
    AUTO_CLOSE int fd = open_scratch(error);
    if (fd < 0)
        return false;
    for (size_t got = archive->pending; got;) {
        if (!write_at(fd, stream_position(archive->stream) - got, archive->buffer, got))
            return fail_scratch_write(error);
        if (!fill(archive, BUFFER, &got, error))
            return false;
    }
    archive->pending = 0;
    stream_close(TAKE(archive->stream));
    Progress *progress = archive->input->progress;
    archive->input = &archive->copy;
    return input_adopt(&archive->copy, take_descriptor(&fd), progress, error) &&
           (archive->stream = stream_open(archive->input, error));
}

static int open_handle(Archive *archive)
{
    const Libarchive *library = archive->library;
    struct archive *handle = archive->handle = allocated(library->archive_read_new());
    int (*const support[])(struct archive *) = {
        [ARCHIVE_ZIP] = library->archive_read_support_format_zip_seekable,
        [ARCHIVE_TAR] = library->archive_read_support_format_tar,
        [ARCHIVE_DEB] = library->archive_read_support_format_ar,
        [ARCHIVE_RPM] = library->archive_read_support_format_raw,
        [ARCHIVE_CPIO] = library->archive_read_support_format_cpio,
    };
    if (!handle || support[archive->format](handle) != ARCHIVE_OK ||
        (archive->format == ARCHIVE_RPM &&
         library->archive_read_support_filter_rpm(handle) != ARCHIVE_OK) ||
        library->archive_read_set_callback_data(handle, archive) != ARCHIVE_OK) {
        fail_memory(&archive->fault);
        return ARCHIVE_FATAL;
    }
    library->archive_read_set_read_callback(handle, on_read);
    if (is_seekable(archive) && archive->format != ARCHIVE_RPM) {
        library->archive_read_set_seek_callback(handle, on_seek);
        library->archive_read_set_skip_callback(handle, on_skip);
    }
    return library->archive_read_open1(handle);
}

Archive *archive_open(Input *input, ArchiveUsage *usage, bool is_layer, Error *error)
{
    CLEANUP(close_archive_at) Archive *archive = allocated(malloc(sizeof *archive));
    if (!archive) {
        fail_memory(error);
        return NULL;
    }
    memset(archive, 0, offsetof(Archive, buffer));
    archive->copy.fd = archive->copy.spool = -1;
    archive->usage = usage;
    archive->is_layer = is_layer;
    archive->input = input;
    if (!(archive->stream = stream_open(input, error)))
        return NULL;
    stream_allow_padding(archive->stream);
    if (!fill(archive, ARCHIVE_HEAD, &archive->pending, error))
        return NULL;
    archive->format = is_layer && archive->pending && all_zero(archive->buffer, archive->pending)
                          ? ARCHIVE_TAR
                          : archive_format_of(archive->buffer, archive->pending);
    if (!archive->format) {
        error_set(
            error, ERROR_NOT_A_DUMP,
            "is not an archive that gdbext can read; name a zip, a tar, a package or an image");
        return NULL;
    }
    archive->owes_member = has_magic(archive->buffer, archive->pending, 0, "PK\3\4");
    /* libarchive does not recognise an empty zip, which is only its end record. */
    if (archive->pending == EMPTY_ZIP && has_magic(archive->buffer, EMPTY_ZIP, 0, "PK\5\6"))
        return TAKE(archive);
    if (archive->format == ARCHIVE_ZIP && !is_seekable(archive) && !make_seekable(archive, error))
        return NULL;
    if (!(archive->library = libarchive_load(error)))
        return NULL;
    return guarded(archive, open_handle) == ARCHIVE_OK || fail_library(archive, error)
               ? TAKE(archive)
               : NULL;
}

void archive_close(Archive *archive)
{
    if (!archive)
        return;
    if (archive->handle && !archive->is_broken)
        archive->library->archive_read_free(archive->handle);
    stream_close(archive->stream);
    input_close(&archive->copy);
    free(archive->name.bytes);
    free(archive);
}

ArchiveFormat archive_format_in(const Archive *archive)
{
    return archive->format;
}

/* libarchive takes both a cut between two members and a block of zeros for the end of a tar. It
 * also stops before the checksum of the compressed stream. */
static bool verify_end(Archive *archive, Error *error)
{
    if (archive->fault.code)
        return fail_library(archive, error);
    if (archive->format == ARCHIVE_ZIP && archive->owes_member)
        return fail_damaged("its directory lists none of its members", error);
    if (archive->format != ARCHIVE_TAR && archive->format != ARCHIVE_CPIO)
        return true;
    uint64_t used = (uint64_t)archive->library->archive_filter_bytes(archive->handle, 0);
    uint64_t last = (uint64_t)archive->library->archive_read_header_position(archive->handle);
    if (archive->format == ARCHIVE_TAR && !archive->is_layer && used - last < TAR_BLOCK)
        return fail_damaged("it has no end marker", error);
    size_t unused = min_u64(max_u64(stream_position(archive->stream), used) - used, archive->given);
    bool is_padding = all_zero(archive->buffer + archive->given - unused, unused);
    for (size_t got = BUFFER; is_padding && got == BUFFER;) {
        if (!fill(archive, BUFFER, &got, error))
            return false;
        is_padding = all_zero(archive->buffer, got);
    }
    return is_padding || fail_damaged("data follows its end marker", error);
}

static MemberKind kind_of(const Libarchive *library, struct archive_entry *entry)
{
    if (library->archive_entry_hardlink(entry))
        return MEMBER_HARD_LINK;
    switch (library->archive_entry_filetype(entry)) {
    case AE_IFREG:
        return MEMBER_FILE;
    case AE_IFDIR:
        return MEMBER_FOLDER;
    case AE_IFLNK:
        return MEMBER_SYMLINK;
    case AE_IFIFO: /* `zip out.zip - < pipe` records the pipe's mode with its content */
        return library->archive_entry_size(entry) > 0 ? MEMBER_FILE : MEMBER_OTHER;
    default:
        return MEMBER_OTHER;
    }
}

/* Leaves the member's name as it is stored. */
static int read_header(Archive *archive)
{
    const Libarchive *library = archive->library;
    struct archive_entry *entry;
    int result = library->archive_read_next_header(archive->handle, &entry);
    /* A tar's warning is of a name that is not UTF-8 or of an unknown attribute. */
    if (result != ARCHIVE_OK && (result != ARCHIVE_WARN || archive->format != ARCHIVE_TAR))
        return result;
    archive->member = (ArchiveMember){
        kind_of(library, entry), library->archive_entry_pathname(entry),
        library->archive_entry_hardlink(entry) ?: library->archive_entry_symlink(entry) ?: "",
        (uint64_t)library->archive_entry_size(entry), library->archive_entry_mtime(entry)};
    archive->is_encrypted = library->archive_entry_is_encrypted(entry);
    archive->content_end =
        (uint64_t)library->archive_filter_bytes(archive->handle, 0) + archive->member.size;
    return ARCHIVE_OK;
}

static bool accept_member(Archive *archive, Error *error)
{
    ArchiveMember *member = &archive->member;
    const char *name = member->name;
    archive->owes_member = false;
    if (!name || member->size > INT64_MAX)
        return fail_damaged("a member's header cannot be read", error);
    if (archive->is_encrypted)
        return FAIL(error, ERROR_DAMAGED, "is an encrypted archive; unpack it with its password");
    text_truncate(&archive->name, 0);
    append_normal_path(&archive->name, name);
    if (archive->name.failed)
        return fail_memory(error);
    member->name = archive->name.size ? archive->name.bytes + 1 : "";
    ArchiveUsage *usage = archive->usage;
    usage->name_bytes += strlen(name) + strlen(member->target);
    if (++usage->members > ARCHIVE_MEMBERS_MAX || usage->name_bytes > NAME_BYTES_MAX)
        return FAIL(error, ERROR_DAMAGED,
                    "has over %d members or 512 MiB of their names, the limit; extract the files "
                    "that you need",
                    ARCHIVE_MEMBERS_MAX);
    return (usage->bytes += member->size) <= BYTES_MAX || fail_too_large(error);
}

bool archive_next(Archive *archive, ArchiveMember *member, Error *error)
{
    *member = archive->member = (ArchiveMember){0};
    if (!archive->handle)
        return true;
    archive->position = archive->block_offset = archive->block_size = 0;
    archive->member_ended = false;
    locale_t before = uselocale(archive->library->utf8);
    int result = guarded(archive, read_header);
    uselocale(before);
    bool done = result == ARCHIVE_OK    ? accept_member(archive, error)
                : result == ARCHIVE_EOF ? verify_end(archive, error)
                                        : fail_library(archive, error);
    *member = archive->member;
    return done;
}

static int read_block(Archive *archive)
{
    const void *block = NULL;
    la_int64_t offset = 0;
    int result = archive->library->archive_read_data_block(archive->handle, &block,
                                                           &archive->block_size, &offset);
    archive->block = block;
    archive->block_offset = archive->block_size ? (uint64_t)offset : archive->position;
    return result;
}

/* Afterwards `block` has bytes, or the member has ended at `block_offset`. */
static bool need_block(Archive *archive, Error *error)
{
    while (!archive->block_size && !archive->member_ended) {
        int result = guarded(archive, read_block);
        if (result == ARCHIVE_EOF) {
            archive->member_ended = true;
            archive->block_size = 0;
            archive->block_offset = max_u64(archive->position, archive->member.size);
            break;
        }
        if (result != ARCHIVE_OK) {
            archive->block_size = 0;
            return fail_library(archive, error);
        }
        /* Only an rpm's payload has no size in its header. */
        uint64_t limit = archive->format == ARCHIVE_RPM ? BYTES_MAX : archive->member.size;
        if (archive->block_offset < archive->position ||
            archive->block_offset + archive->block_size > limit)
            return fail_damaged("a member does not have its stated size", error);
    }
    return true;
}

static void consume(Archive *archive, size_t size)
{
    archive->block += size;
    archive->block_size -= size;
    archive->position = archive->block_offset += size;
}

static bool read_member(void *context, uint8_t *buffer, size_t size, size_t *got, Error *error)
{
    Archive *archive = context;
    for (*got = 0; *got < size;) {
        if (!need_block(archive, error))
            return false;
        size_t zeros = min_u64(archive->block_offset - archive->position, size - *got);
        size_t piece = zeros ?: min_u64(archive->block_size, size - *got);
        if (!piece)
            break;
        if (zeros) {
            memset(buffer + *got, 0, zeros);
            archive->position += zeros;
        } else {
            memcpy(buffer + *got, archive->block, piece);
            consume(archive, piece);
        }
        *got += piece;
    }
    return true;
}

bool archive_content(Archive *archive, Input *content, Error *error)
{
    return input_from_source(content, read_member, archive, archive->input->progress, error);
}

bool archive_copy(Archive *archive, const Input *content, int fd, Error *error)
{
    bool written = write_at(fd, 0, content->head, content->head_size);
    while (written && !archive->member_ended) {
        if (!need_block(archive, error))
            return false;
        if (archive->member_ended)
            break;
        written = write_sparse(fd, archive->block_offset, archive->block, archive->block_size);
        consume(archive, archive->block_size);
    }
    struct timespec modified = {archive->member.modified};
    if (written && ftruncate(fd, (off_t)archive->block_offset) == 0 &&
        futimens(fd, (struct timespec[]){modified, modified}) == 0)
        return true;
    char path[PATH_MAX];
    path_of_descriptor(fd, path);
    return FAIL(error, ERROR_SYSTEM, "cannot be unpacked into %.*s: %s; %s", folder_length(path),
                path, strerror(errno), next_step(errno, NULL));
}
