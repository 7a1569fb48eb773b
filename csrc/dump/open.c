#include "dump/open.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/bom.h"
#include "base/text.h"
#include "dump/apport.h"
#include "dump/core.h"
#include "dump/crash_log.h"
#include "dump/minidump.h"
#include "io/codec.h"
#include "io/files.h"
#include "layout/trace_file.h"

enum { SAVED_REPORT_MAX = 1 << 30 };

static bool open_content(Dump *dump, const char *path, Progress *progress, Error *error)
{
    if (!input_open(&dump->input, path, progress, error))
        return false;
    if (is_apport(&dump->input)) {
        int packed = apport_extract_core(&dump->input, error);
        input_close(&dump->input);
        if (packed < 0 || !input_adopt(&dump->input, packed, progress, error))
            return false;
    }
    dump->pages = pages_over_input(&dump->input, error);
    return dump->pages != NULL;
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

/* In either byte order, and whatever else is wrong with its header. */
static bool is_core_type(const char *head)
{
    const char *type = head + EI_NIDENT;
    return (type[0] == ET_CORE && !type[1]) || (!type[0] && type[1] == ET_CORE);
}

Dump *dump_open_bytes(const char *path, Progress *progress, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_create(error);
    if (!dump || !open_content(dump, path, progress, error))
        return NULL;
    AUTO_FREE char *resolved = dump->input.is_pipe ? NULL : resolve_path(path);
    if (resolved)
        dump->folder = arena_strndup(&dump->arena, resolved, base_name(resolved) - resolved - 1);
    return TAKE(dump);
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

bool dump_recognise(Dump *dump, Error *error)
{
    if (dump_is_trace(dump))
        return FAIL(error, ERROR_NOT_A_DUMP, "is a trace, not a dump; read it with `gdbext calls`");
    if (is_minidump(dump->pages))
        return minidump_read(dump, error);
    char head[128] = "";
    size_t size = pages_read(dump->pages, 0, head, sizeof head - 1);
    if (starts_like_report(head, size))
        return take_as_report(dump, error);
    if (core_read(dump, error))
        return true;
    if (!starts_with(head, ELFMAG))
        return read_text(dump, head, error);
    if (error->code == ERROR_NOT_A_DUMP && is_core_type(head))
        error->code = ERROR_DAMAGED;
    return false;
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

int dump_unpack(const char *path, Progress *progress, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_create(error);
    if (!dump || !open_content(dump, path, progress, error))
        return -1;
    if (is_minidump(dump->pages)) {
        error_set(error, ERROR_NOT_A_DUMP,
                  "is a minidump, and gdb loads only cores; read it with `gdbext report`");
        return -1;
    }
    if (!core_read_size(dump, error))
        return -1;
    bool is_copy = dump->input.is_pipe || codec_for(dump->input.head, dump->input.head_size);
    /* gcore's section headers follow the last segment; anything more could go on for ever. */
    uint64_t limit = dump->expected_size + DUMP_MAPPINGS_MAX * sizeof(Elf64_Shdr);
    int fd = pages_unpack(dump->pages, limit, error);
    if (fd >= 0 && is_copy) /* files are judged by whether they are older than the dump */
        futimens(fd, (struct timespec[]){dump->input.modified, dump->input.modified});
    return fd;
}
