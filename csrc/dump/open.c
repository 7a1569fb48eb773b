#include "dump/open.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/bom.h"
#include "base/text.h"
#include "dump/apport.h"
#include "dump/core.h"
#include "dump/crash_log.h"
#include "dump/members.h"
#include "dump/minidump.h"
#include "io/files.h"
#include "io/paths.h"
#include "layout/trace_file.h"

enum { SAVED_REPORT_MAX = 1 << 30, NAMES_SHOWN = 200 };

static bool start_pages(Dump *dump, char head[ARCHIVE_HEAD + 1], size_t *size, Error *error)
{
    if (!(dump->pages = pages_over_input(&dump->input, error)))
        return false;
    *size = pages_read(dump->pages, 0, head, ARCHIVE_HEAD);
    head[*size] = '\0';
    return true;
}

static bool replace_input(Dump *dump, int fd, Error *error)
{
    Progress *progress = dump->input.progress;
    input_close(&dump->input);
    dump->file_name = NULL;
    return fd >= 0 && input_adopt(&dump->input, fd, progress, error);
}

/* Takes the core out of an apport file. An archive is left without pages. */
static bool open_pages(Dump *dump, Error *error)
{
    char head[ARCHIVE_HEAD + 1];
    size_t size;
    if (!start_pages(dump, head, &size, error))
        return false;
    bool is_archive = may_hold_dumps((const uint8_t *)head, size);
    if (is_archive || is_apport(head))
        pages_close(TAKE(dump->pages));
    return dump->pages || is_archive ||
           (replace_input(dump, apport_extract_core(&dump->input, error), error) &&
            start_pages(dump, head, &size, error));
}

/* Which members of an archive count as its dumps: only those of the highest rank. */
typedef enum { NO_CRASH, RESULT_OR_DAMAGED, CRASH_LOG, MEMORY_DUMP } Rank;

typedef struct {
    int fd; /* of the first of its rank */
    Rank rank;
    size_t count, listed;
    char first[PATH_MAX], names[NAMES_SHOWN];
} Choice;

static void close_choice(Choice *choice)
{
    close_descriptor_at(&choice->fd);
}

static Rank rank_of(const Candidate *candidate, Progress *progress)
{
    if (candidate->is_dump)
        return MEMORY_DUMP;
    Error error = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_create(&error);
    if (dump &&
        input_adopt(&dump->input, fcntl(candidate->fd, F_DUPFD_CLOEXEC, 0), progress, &error) &&
        (dump->pages = pages_over_input(&dump->input, &error)) && dump_recognise(dump, &error))
        return dump->log ? CRASH_LOG : RESULT_OR_DAMAGED;
    return error.code == ERROR_NOT_A_DUMP ? NO_CRASH : RESULT_OR_DAMAGED;
}

static void weigh(Choice *choice, Candidate *candidate, Rank rank)
{
    AUTO_CLOSE int fd = candidate->fd;
    if (rank > choice->rank) {
        close_descriptor_at(&choice->fd);
        *choice = (Choice){take_descriptor(&fd), rank};
        snprintf(choice->first, sizeof choice->first, "%s", candidate->name);
    }
    if (rank == NO_CRASH || rank < choice->rank)
        return;
    size_t used = strlen(choice->names);
    if (choice->count++ == choice->listed &&
        (!used || used + 2 + strlen(candidate->name) < NAMES_SHOWN)) {
        snprintf(choice->names + used, NAMES_SHOWN - used, "%s%s", used ? ", " : "",
                 candidate->name);
        choice->listed++;
    }
}

static bool check_choice(const Choice *choice, const char *member, bool is_piped, Error *error)
{
    if (!choice->count && member)
        return FAIL(error, ERROR_SETTING,
                    "is not in that archive; name the archive alone to see its dumps");
    if (!choice->count)
        return FAIL(error, ERROR_NOT_A_DUMP,
                    "is an archive without a dump or a crash log; if it has symbols, name it with "
                    "--symbols or --sysroot");
    char rest[32] = "";
    if (choice->listed < choice->count)
        snprintf(rest, sizeof rest, " and %zu more", choice->count - choice->listed);
    return choice->count == 1 ||
           FAIL(
               error, ERROR_SETTING,
               "holds %zu %s: %s%s; %sname one as ARCHIVE/MEMBER, or read all with `gdbext triage`",
               choice->count, choice->rank == MEMORY_DUMP ? "dumps" : "files with crashes",
               choice->names, rest, is_piped ? "save it as a file, and " : "");
}

static bool keep_archive(Dump *dump, const char *name, Error *error)
{
    Input *input = &dump->input;
    if (!input_take_file(input, &dump->archive_fd, error))
        return false;
    dump->archive_name = input->is_pipe ? "the archive" : absolute_path(name, &dump->arena) ?: "the archive";
    return true;
}

/* Goes on with one member: the one that is named, or else the only dump. The archive is read to its
 * end either way, for its checksum and its symbols. */
static bool enter_archive(Dump *dump, const char *name, const char *member, Error *error)
{
    CLEANUP(close_members_at) Members *members = members_open(&dump->input, error);
    CLEANUP(close_choice) Choice choice = {.fd = -1};
    Candidate candidate;
    do {
        if (!members || !members_next(members, (MemberChoice){member, choice.rank == MEMORY_DUMP},
                                      &candidate, error))
            return false;
        if (candidate.name)
            weigh(&choice, &candidate,
                  member && same_text(member, candidate.name)
                      ? MEMORY_DUMP
                      : rank_of(&candidate, dump->input.progress));
    } while (candidate.name);
    if (!check_choice(&choice, member, dump->was_piped, error) ||
        (members_have_symbols(members) && !keep_archive(dump, name, error)))
        return false;
    dump->member = member ? NULL : arena_strdup(&dump->arena, choice.first);
    if (replace_input(dump, take_descriptor(&choice.fd), error) && open_pages(dump, error))
        return dump->pages || fail_memory(error);
    return dump->member && fail_about_member(dump->member, error);
}

static void note_origin(Dump *dump, const char *path)
{
    dump->was_piped = dump->input.is_pipe;
    AUTO_FREE char *resolved = dump->was_piped ? NULL : resolve_path(path);
    if (!resolved)
        return;
    dump->folder = arena_strndup(&dump->arena, resolved, base_name(resolved) - resolved - 1);
    dump->file_name = arena_strdup(&dump->arena, base_name(resolved));
}

static bool open_content(Dump *dump, const char *path, Progress *progress, Error *error)
{
    const char *member = NULL;
    if (!input_open(&dump->input, path, progress, error)) {
        size_t length = dump->input.fd < 0 ? archive_part_of(path) : 0;
        AUTO_FREE Text inside = {0};
        append_normal_path(&inside, path + length);
        if (!length || !inside.size || !(member = arena_strdup(&dump->arena, inside.bytes + 1)) ||
            !(path = arena_strndup(&dump->arena, path, length)) ||
            !input_open(&dump->input, path, progress, &(Error){0}))
            return false;
    }
    note_origin(dump, path);
    Error failure = {0};
    bool opened = open_pages(dump, member ? &failure : error);
    if (member && (!opened || dump->pages)) /* `error` still says "Not a directory" */
        return false;
    return opened && (dump->pages || enter_archive(dump, path, member, error));
}

/* Python parses these, and tells a result from other JSON. */
static bool starts_like_report(const char *head, size_t size)
{
    const char *text = skip_bom(head);
    char key[16];
    if (has_utf16_bom(head, size) || (*text && starts_with("{\n  \"schema\"", text)))
        return true;
    return sscanf(text, " { \"%15[a-z]\"", key) == 1 &&
           in_word_list("schema process crash fingerprint complete warnings threads modules "
                        "groups failed exited",
                        key);
}

static bool take_as_report(Dump *dump, Error *error)
{
    dump->is_saved_report = true;
    *error = (Error){0};
    return dump_size_is_within(dump, SAVED_REPORT_MAX) ||
           FAIL(error, ERROR_DAMAGED,
                "is a saved report of over 1 GiB, the limit; name the dump that it was made from");
}

static bool read_text(Dump *dump, const char *head, Error *error)
{
    bool holds_result = false;
    if (crash_log_read(dump, &holds_result, error))
        return true;
    /* A later version's report may start with any key, above all once `jq -S` has sorted it. */
    return holds_result && *skip_bom(head) == '{' && take_as_report(dump, error);
}

Dump *dump_open_bytes(const char *path, Progress *progress, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_create(error);
    return dump && open_content(dump, path, progress, error) ? TAKE(dump) : NULL;
}

static bool spool_rest(Input *input, Error *error)
{
    uint8_t piece[1 << 16];
    for (size_t got = input->is_pipe; got && !input->spool_error.code;) {
        if (!input_read(input, input->size, piece, sizeof piece, &got, error))
            return false;
    }
    return true;
}

Dump *dump_open_standard_input(Progress *progress, int *archive, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_create(error);
    if (!dump || !input_open(&dump->input, "-", progress, error))
        return NULL;
    note_origin(dump, "-");
    if (!open_pages(dump, error))
        return NULL;
    if (dump->pages)
        return dump_recognise(dump, error) ? TAKE(dump) : NULL;
    if (spool_rest(&dump->input, error) && keep_archive(dump, "-", error))
        *archive = take_descriptor(&dump->archive_fd);
    return NULL;
}

bool dump_is_trace(Dump *dump)
{
    char magic[sizeof TRACE_MAGIC] = "";
    pages_read(dump->pages, 0, magic, sizeof magic - 1);
    return same_text(magic, TRACE_MAGIC);
}

bool dump_size_is_within(Dump *dump, uint64_t limit)
{
    pages_load(dump->pages, limit, &(Ranges){0}, &(Ranges){0});
    return pages_size(dump->pages) <= limit;
}

/* The name of the tool that has packed the file, if gdbext cannot unpack it; or NULL. */
static const char *unread_packing(const char *head, size_t size)
{
#define MAGIC(text) text, sizeof(text) - 1
    static const struct {
        const char *tool, *magic;
        size_t size;
    } packings[] = {
        {"7z", MAGIC("7z\xbc\xaf\x27\x1c")}, {"RAR", MAGIC("Rar!\x1a\x07")},
        {"lzop", MAGIC("\x89LZO\0")},        {"lzip", MAGIC("LZIP\1")},
        {"compress", MAGIC("\x1f\x9d\x90")}, {"lzma", MAGIC("\x5d\0\0\x80\0\xff\xff")},
    };
#undef MAGIC
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        if (size >= packings[i].size && !memcmp(head, packings[i].magic, packings[i].size))
            return packings[i].tool;
    }
    return NULL;
}

static bool recognise(Dump *dump, Error *error)
{
    if (dump_is_trace(dump))
        return FAIL(error, ERROR_NOT_A_DUMP, "is a trace, not a dump; read it with `gdbext calls`");
    if (is_minidump(dump->pages))
        return minidump_read(dump, error);
    char head[128] = "";
    size_t size = pages_read(dump->pages, 0, head, sizeof head - 1);
    const char *tool = unread_packing(head, size);
    if (tool)
        return FAIL(error, ERROR_DAMAGED,
                    "is compressed with %s, which gdbext does not read; decompress it first", tool);
    if (starts_like_report(head, size))
        return take_as_report(dump, error);
    if (core_read(dump, error))
        return true;
    if (!starts_with(head, ELFMAG))
        return read_text(dump, head, error);
    if (error->code == ERROR_NOT_A_DUMP && is_elf_core((const uint8_t *)head, size))
        error->code = ERROR_DAMAGED;
    blame_compression(dump, error);
    return false;
}

bool dump_recognise(Dump *dump, Error *error)
{
    return recognise(dump, error) || (dump->member && fail_about_member(dump->member, error));
}

Dump *dump_open(const char *path, Progress *progress, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes(path, progress, error);
    return dump && dump_recognise(dump, error) ? TAKE(dump) : NULL;
}

bool fail_about_dump(const char *path, Error *error)
{
    Error cause = *error;
    const char *name = same_text(path, "-")                  ? "standard input"
                       : starts_with(path, "/proc/self/fd/") ? "the dump" /* our own copy */
                                                             : path;
    return FAIL(error, cause.code, "%.200s: %s", name, cause.message);
}

void dump_content(const Dump *dump, Text *content)
{
    char piece[1 << 16];
    for (size_t got;
         !content->failed && (got = pages_read(dump->pages, content->size, piece, sizeof piece));)
        text_append(content, piece, got);
}
