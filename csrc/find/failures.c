#include "find/failures.h"

#include <errno.h>
#include <fcntl.h>

#include "elf/outline.h"

/* Keeps the most useful failure: a temporary one first, and a guess last. */
static void note_failure(Binary *binary, Failure failure)
{
    const Failure *noted = &binary->failure;
    if (noted->place && failure.may_pass <= noted->may_pass && failure.is_guess >= noted->is_guess)
        return;
    failure.place = arena_strdup(&binary->arena, failure.place);
    failure.cause = arena_strdup(&binary->arena, failure.cause);
    binary->failure = failure;
}

/* Whether an invalid ELF file is a damaged copy of the wanted build, judging by its path or its
 * first bytes. A `#!` script that replaced the program is not, nor is part of another build. */
static bool was_meant_for(const BuildId *wanted, const char *path, const char *real, bool is_named)
{
    char hex[BUILD_ID_HEX_SIZE], start[2];
    if (wanted->size >= 2 && strstr(path, build_id_hex(wanted, hex) + 2))
        return true;
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, real, &status);
    BuildId id;
    if (fd < 0)
        return false;
    if (build_id_read(fd, &id) && id.size)
        return build_id_equal(&id, wanted);
    return is_named && (read_at(fd, 0, start, 2) < 2 || memcmp(start, "#!", 2) != 0);
}

static ElfFile *open_for(Binary *binary, const BuildId *id, const char *path, bool is_named,
                         const char **why)
{
    const char *real = archives_locate(&binary->session->archives, path);
    *why = "missing";
    if (!real)
        return NULL;
    Attempt attempt;
    attempt_begin(&attempt);
    CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(real);
    int code = errno;
    if (file && !attach_pieces(file)) {
        elf_file_close(TAKE(file));
        note_failure(binary, (Failure){path, "its pieces were removed from the cache", true});
        code = ENOENT;
    }
    Error error;
    bool was_read = attempt_end(&attempt, &error);
    if (file && real != path)
        file->origin = arena_strdup(&binary->arena, path);
    if (file && was_read)
        return TAKE(file);
    *why = "unreadable";
    if (!was_read && error.code == ERROR_MEMORY)
        return allocated(NULL);
    if (!was_read)
        note_failure(binary, (Failure){path, strerror(code == ENOEXEC ? EIO : code), true});
    else if (code == EACCES || code == EPERM)
        note_failure(binary, (Failure){path, strerror(code)});
    else
        *why = code == ENOENT ? "missing" : "not a whole ELF file";
    /* In the download cache, such a file marks a miss or will be downloaded again. */
    if (was_read && code == ENOEXEC && !is_download(&binary->session->options.downloads, path) &&
        was_meant_for(id, path, real, is_named))
        note_failure(binary, (Failure){path, *why});
    return NULL;
}

ElfFile *open_candidate(Binary *binary, const char *path, bool is_named, const char **why)
{
    return open_for(binary, &binary->build_id, path, is_named, why);
}

ElfFile *open_companion(Binary *binary, const BuildId *id, const char *path)
{
    return path ? open_for(binary, id, path, true, &(const char *){0}) : NULL;
}

void note_damaged_companion(Binary *binary, const ElfFile *file)
{
    note_failure(binary, (Failure){file->path, file->damage});
    download_discard(binary->session->downloads, file->path);
}

void note_download(Binary *binary, const DownloadResult *result)
{
    if (result->failure)
        note_failure(binary, (Failure){result->failure, .may_pass = true});
}

void note_partial_download(Binary *binary)
{
    char path[PATH_MAX];
    for (PartKind kind = PART_NAMES; kind <= PART_CODE && binary->build_id.size; kind++) {
        if (outline_path(binary->session->options.downloads.cache, &binary->build_id, kind, path) &&
            access(path, F_OK) == 0)
            note_failure(binary, (Failure){path, LACKS_SERVER});
    }
}

void note_unlisted_files(Binary *binary)
{
    const FolderIndex *index = &binary->session->index;
    if (index->forbidden)
        note_failure(binary, (Failure){index->forbidden, strerror(EACCES), .is_guess = true});
    if (index->broken)
        note_failure(binary, (Failure){index->broken, index->why_broken, .is_guess = true});
}

static const char *next_step(const Session *session, Failure failure)
{
    if (!failure.cause)
        return "try again, or pass --offline";
    if (failure.may_pass)
        return "try again";
    if (same_text(failure.cause, LACKS_SERVER))
        return "name its server in DEBUGINFOD_URLS, and leave out --offline";
    if (ends_with(failure.place, PIECES_IN_STORE))
        return "publish that build again, with --repair";
    bool is_discarded = session->downloads &&
                        is_download(&session->options.downloads, failure.place) &&
                        !same_text(failure.cause, strerror(EACCES));
    return is_discarded ? "try again to download a new copy, or repair the server's copy"
                        : "replace that file or make it readable";
}

void describe_failure(const Binary *binary, Failure failure, Text *text)
{
    text_printf(text, "Could not get the symbols of %s from %s", binary->name, failure.place);
    if (failure.cause)
        text_printf(text, " (%s)", failure.cause);
    text_printf(text, ". Names, lines or callers may be missing from its frames; %s.",
                next_step(binary->session, failure));
}

bool fail_for(const Binary *binary, Failure failure, Error *error)
{
    AUTO_FREE Text text = {0};
    describe_failure(binary, failure, &text);
    return FAIL(error, failure.may_pass ? ERROR_SYSTEM : ERROR_DAMAGED, "%s", text_string(&text));
}
