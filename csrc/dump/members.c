#include "dump/members.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/map.h"
#include "base/vec.h"
#include "dump/apport.h"
#include "dump/foreign.h"
#include "io/codec.h"
#include "io/files.h"
#include "io/stream.h"

enum { IN_MEMORY_MAX = 1 << 20, TEXT_GIB_MAX = 8, BINARY_GIB_MAX = 64 };

typedef enum { IS_DUMP, IS_ARCHIVE, IS_SYMBOLS, IS_COMPRESSED, IS_IDLE, IS_OTHER } Content;

typedef struct {
    Archive *archive;
    Input input;        /* unused in the outermost */
    size_t prefix_size; /* of its members' names */
} Level;

struct Members {
    Level levels[ARCHIVE_DEPTH_MAX];
    size_t depth;
    ArchiveUsage usage;
    Progress *progress;
    Text name;
    Map name_counts;
    bool has_symbols;
};

bool may_hold_dumps(const uint8_t *head, size_t size)
{
    ArchiveFormat format = archive_format_of(head, size);
    return format == ARCHIVE_ZIP || format == ARCHIVE_TAR;
}

static Content content_of(const uint8_t *bytes, size_t size)
{
    char head[ARCHIVE_HEAD + 1] = "";
    memcpy(head, bytes, min_u64(size, ARCHIVE_HEAD));
    if (is_elf_core(bytes, size) || starts_with(head, "MDMP") || is_apport(head) ||
        foreign_system_of_header(bytes, size))
        return IS_DUMP;
    if (may_hold_dumps(bytes, size))
        return IS_ARCHIVE;
    if (elf_parse_header(bytes, size, &(Elf64_Ehdr){0}) || archive_format_of(bytes, size))
        return IS_SYMBOLS;
    if (starts_with(head, "\xca\xfe\xba\xbe")) /* a jar has thousands of class files */
        return IS_IDLE;
    return codec_for(bytes, size) ? IS_COMPRESSED : IS_OTHER;
}

/* A file that does not decompress is passed on, and gives its own error when it is read. */
static Content content_behind_compression(int fd, Progress *progress)
{
    CLEANUP(input_close) Input input;
    Error ignored;
    if (!input_adopt(&input, fcntl(fd, F_DUPFD_CLOEXEC, 0), progress, &ignored))
        return IS_OTHER;
    CLEANUP(close_stream_at) Stream *stream = stream_open(&input, &ignored);
    uint8_t head[ARCHIVE_HEAD];
    size_t size = 0;
    if (!stream || (!stream_read(stream, head, sizeof head, &size, &ignored) && !size))
        return IS_OTHER;
    Content content = content_of(head, size);
    return content == IS_DUMP || content == IS_ARCHIVE ? content : IS_OTHER;
}

Members *members_open(Input *input, Error *error)
{
    AUTO_FREE Members *members = allocated(calloc(1, sizeof *members));
    if (!members) {
        fail_memory(error);
        return NULL;
    }
    members->levels[0] =
        (Level){archive_open(input, &members->usage, false, error), {.fd = -1, .spool = -1}};
    members->depth = 1;
    members->progress = input->progress;
    return members->levels[0].archive ? TAKE(members) : NULL;
}

static void leave_level(Members *members)
{
    Level *level = &members->levels[--members->depth];
    archive_close(level->archive);
    input_close(&level->input);
}

void members_close(Members *members)
{
    if (!members)
        return;
    while (members->depth)
        leave_level(members);
    map_free(&members->name_counts);
    free(members->name.bytes);
    free(members);
}

bool members_have_symbols(const Members *members)
{
    return members->has_symbols;
}

static bool enter_level(Members *members, int fd, Error *error)
{
    if (members->depth == ARCHIVE_DEPTH_MAX) {
        close(fd);
        fail_too_deep(error);
        return fail_about_member(text_string(&members->name), error);
    }
    text_add(&members->name, "/");
    Level *level = &members->levels[members->depth++];
    *level = (Level){.prefix_size = members->name.size};
    return input_adopt(&level->input, fd, members->progress, error) &&
           (level->archive = archive_open(&level->input, &members->usage, false, error));
}

/* `tar -r` can store two files as `core`; the second is then called `core~2`. */
static void set_name(Members *members, const char *name)
{
    text_truncate(&members->name, members->levels[members->depth - 1].prefix_size);
    text_add(&members->name, name);
    uint64_t key = hash_string(0, text_string(&members->name));
    size_t count = (uintptr_t)map_get(&members->name_counts, key) + 1;
    map_add(&members->name_counts, key, (void *)count);
    if (count > 1)
        text_printf(&members->name, "~%zu", count);
}

static bool is_on_way_to(const char *wanted, const char *name)
{
    return !wanted || (starts_with(wanted, name) && strchr("/", wanted[strlen(name)]));
}

static bool check_size(Content content, const Input *input, uint64_t size, Error *error)
{
    bool is_text = content == IS_OTHER && !memchr(input->head, 0, input->head_size);
    int limit = is_text ? TEXT_GIB_MAX : BINARY_GIB_MAX;
    return content != IS_OTHER || size <= (uint64_t)limit << 30 ||
           FAIL(error, ERROR_DAMAGED,
                "is not a dump and is over the limit of %d GiB; extract the dumps from the archive",
                limit);
}

/* Leaves the candidate's `fd` at -1 if the member is passed over or entered. */
static bool take_member(Members *members, const ArchiveMember *member, MemberChoice choice,
                        Candidate *candidate, Error *error)
{
    Archive *archive = members->levels[members->depth - 1].archive;
    /* macOS's zip and tar keep a file's attributes in ._NAME. */
    if (member->kind != MEMBER_FILE || starts_with(base_name(member->name), "._"))
        return true;
    set_name(members, member->name);
    const char *name = text_string(&members->name);
    Input input;
    if (!archive_content(archive, &input, error))
        return false;
    Content content =
        is_blob_name(member->name) ? IS_SYMBOLS : content_of(input.head, input.head_size);
    bool is_chosen = same_text(choice.name, name);
    if (!is_on_way_to(choice.name, name)) {
        members->has_symbols |= content == IS_SYMBOLS || content == IS_ARCHIVE;
        return true;
    }
    members->has_symbols |= content == IS_SYMBOLS;
    if (!is_chosen &&
        (content == IS_SYMBOLS || content == IS_IDLE || (content == IS_OTHER && choice.only_dumps)))
        return true;
    if (!check_size(content, &input, member->size, error))
        return fail_about_member(member->name, error);
    AUTO_CLOSE int fd =
        member->size <= IN_MEMORY_MAX ? open_in_memory("member") : open_scratch(error);
    if (fd < 0)
        return member->size <= IN_MEMORY_MAX && fail_memory(error);
    if (!archive_copy(archive, &input, fd, error))
        return false;
    if (content == IS_COMPRESSED)
        content = content_behind_compression(fd, members->progress);
    if (content == IS_ARCHIVE)
        return enter_level(members, take_descriptor(&fd), error);
    if (content == IS_DUMP || !choice.only_dumps)
        *candidate = (Candidate){name, take_descriptor(&fd), content == IS_DUMP};
    return true;
}

bool members_next(Members *members, MemberChoice choice, Candidate *candidate, Error *error)
{
    *candidate = (Candidate){.fd = -1};
    while (members->depth && candidate->fd < 0) {
        ArchiveMember member;
        if (!archive_next(members->levels[members->depth - 1].archive, &member, error) ||
            (member.name && !take_member(members, &member, choice, candidate, error))) {
            size_t prefix_size = members->levels[members->depth - 1].prefix_size;
            text_truncate(&members->name, prefix_size - (prefix_size > 0));
            while (members->depth)
                leave_level(members);
            return prefix_size && fail_about_member(text_string(&members->name), error);
        }
        if (!member.name)
            leave_level(members);
    }
    return true;
}

size_t archive_part_of(const char *path)
{
    char part[PATH_MAX];
    struct stat status;
    snprintf(part, sizeof part, "%s", path);
    bool exists = stat(part, &status) == 0;
    for (char *slash; !exists && errno == ENOTDIR && (slash = strrchr(part, '/'));) {
        *slash = '\0';
        if ((exists = stat(part, &status) == 0) && S_ISREG(status.st_mode))
            return strlen(part);
    }
    return 0;
}
