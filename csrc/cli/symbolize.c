#include "cli/symbolize.h"

#include <errno.h>
#include <fcntl.h>

#include "base/bom.h"
#include "cli/output.h"
#include "find/failures.h"
#include "io/files.h"
#include "io/paths.h"
#include "render/json.h"
#include "symbolize/filter.h"

static bool check_address(const char *word, Error *error)
{
    return is_address(word) ||
           FAIL(error, ERROR_USAGE, "%.80s is not a hexadecimal address; give those, or one log",
                word);
}

/* Addresses are those of the one file among --exe and --symbols, if there is just one. */
static bool find_space(const Job *job, AddressSpace *space, Error *error)
{
    size_t files = 0;
    VEC_EACH (path, &job->session.options.folders) {
        if (archives_has(&job->session.archives, *path))
            continue;
        struct stat status;
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, *path, &status);
        char magic[SELFMAG + 1] = "";
        if (fd < 0 && (stat(*path, &status) != 0 || !S_ISREG(status.st_mode)))
            continue;
        if (fd < 0)
            return FAIL(error, ERROR_SYSTEM, "%s: %s; %s", *path, strerror(errno),
                        next_step(errno, NULL));
        if (read_at(fd, 0, magic, SELFMAG) != SELFMAG || !same_text(magic, ELFMAG))
            return FAIL(error, ERROR_SETTING,
                        "%s is not an ELF file; name the program or its debug file", *path);
        space->executable = files++ ? NULL : *path;
    }
    space->is_expected =
        job->arguments.build_id && build_id_parse(job->arguments.build_id, &space->build_id);
    return true;
}

static int open_log(const char *log, Error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = is_standard_stream(log) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                : open(log, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
        errno = EBADF;
    else if (fd >= 0 && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        errno = EISDIR;
    else if (fd >= 0)
        return take_descriptor(&fd);
    error_set(error, ERROR_SETTING, "cannot read %s: %s; name a log file",
              is_standard_stream(log) ? "standard input" : log, strerror(errno));
    return -1;
}

/* As if they had come on standard input. */
static int open_listing(const Strings *addresses, Error *error)
{
    AUTO_FREE Text lines = {0};
    VEC_EACH (address, addresses) {
        if (!check_address(*address, error))
            return -1;
        text_printf(&lines, "%s\n", *address);
    }
    AUTO_CLOSE int fd = open_in_memory("addresses");
    return (fd >= 0 && write_at(fd, 0, lines.bytes, lines.size)) || fail_memory(error)
               ? take_descriptor(&fd)
               : -1;
}

static bool answer_in_json(Job *job, const AddressSpace *space, int input, bool *complete,
                           Error *error)
{
    AUTO_FREE Text words = {0};
    if (!read_to_end(input, SIZE_MAX, &words))
        return FAIL(error, ERROR_SYSTEM, "cannot read the addresses: %s; %s", strerror(errno),
                    next_step(errno, NULL));
    AUTO_VEC Addresses addresses = {0};
    AUTO_VEC VEC(Lookup) lookups = {0};
    for (char *rest = words.size ? (char *)skip_bom(words.bytes) : NULL, *word;
         (word = strsep(&rest, " \t\r\n"));) {
        if (*word && !check_address(word, error))
            return false;
        if (*word && !(VEC_PUSH(&addresses, strtoull(word, NULL, 16)) &&
                       VEC_PUSH(&lookups, (Lookup){.offset = *VEC_LAST(&addresses)})))
            return fail_memory(error);
    }
    if (!locate_addresses(&job->session, space, lookups.items, lookups.count, &job->host.progress,
                          error))
        return false;
    const Binary *binary = lookups.count ? lookups.items[0].binary : NULL;
    if (binary && binary_failure(binary, false).place) /* this JSON has no place for a warning */
        return fail_for(binary, binary_failure(binary, false), error);
    *complete = true;
    VEC_EACH (lookup, &lookups)
        *complete &= lookup->location->frames[0].function || lookup->location->frames[0].file;
    render_addresses_json(&addresses, lookups.items, &job->result);
    return true;
}

static bool filter(Job *job, const AddressSpace *space, const char *log, int input, bool *complete,
                   Error *error)
{
    CLEANUP(placer_free)
    Placer placer = {&job->session, &job->host.progress, NULL, job->host.say, job->host.context};
    const char *path = is_standard_stream(log) ? NULL : absolute_path(log, &job->arena);
    if (path)
        placer.folder =
            arena_strndup(&job->arena, path, max_u64((size_t)(base_name(path) - path), 2) - 1);
    job->host.is_streaming = true;
    AUTO_CLOSE int output = open_output(job->arguments.output, error);
    return output >= 0 && filter_log(&placer, space, input, output, complete, error);
}

bool run_symbolize(Job *job, Error *error)
{
    const Strings *words = &job->arguments.operands;
    const char *first = words->count ? words->items[0] : "-";
    bool is_log = words->count <= 1 && (!is_address(first) || access(first, F_OK) == 0);
    bool wants_json = same_text(job->arguments.format, "json"), complete = false;
    AddressSpace space = {0};
    AUTO_CLOSE int input = is_log ? open_log(first, error) : open_listing(words, error);
    if (input < 0 || !find_space(job, &space, error))
        return false;
    if ((!is_log || wants_json) && !space.executable && !space.is_expected)
        return FAIL(error, ERROR_USAGE, "%s",
                    is_log ? "--format json is for addresses; for a crash log, use `gdbext report`"
                           : "addresses need one --exe FILE or a --build-id ID");
    space.is_expected |= !is_log;
    if (wants_json ? !answer_in_json(job, &space, input, &complete, error)
                   : !filter(job, &space, is_log ? first : NULL, input, &complete, error))
        return false;
    job->status = status_for(job->arguments.fail_on, false, false, !complete);
    return true;
}
