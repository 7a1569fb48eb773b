#include "cli/slim.h"

#include <fcntl.h>

#include "cli/output.h"
#include "dump/live.h"
#include "dump/open.h"
#include "io/files.h"
#include "layout/slim_core.h"
#include "slim/slim.h"

Dump *open_process_dump(const char *path, Progress *progress, Error *error)
{
    CLEANUP(close_dump_at) Dump *dump = dump_open(path, progress, error);
    if (dump && !dump->log && !dump->is_saved_report)
        return TAKE(dump);
    if (dump)
        error_set(error, ERROR_NOT_A_DUMP,
                  "is a log or a saved report, which holds no memory; name a core or a minidump");
    fail_about_dump(path, error);
    return NULL;
}

bool is_whole_file(const Dump *dump)
{
    return !pages_fault(dump->pages) && pages_size(dump->pages) >= dump->expected_size;
}

/* A file is private, and appears only once it is whole. */
static int open_target(Job *job, Error *error)
{
    const char *output = job->arguments.output;
    struct stat status;
    if (is_standard_stream(output) && isatty(STDOUT_FILENO)) {
        error_set(error, ERROR_USAGE, "cannot write a core to a terminal; name a file with -o");
        return -1;
    }
    if (is_standard_stream(output) || (stat(output, &status) == 0 && !S_ISREG(status.st_mode)))
        return open_output(output, error);
    AUTO_FREE char *real = resolve_path(output);
    const char *file = job->final_file = arena_strdup(&job->arena, real ?: output) ?: output;
    char *partial = arena_printf(&job->arena, "%.*s.partial.XXXXXX", folder_length(file), file);
    int fd = partial ? mkostemp(partial, O_CLOEXEC) : -1;
    if (fd < 0)
        fail_output(output, error);
    job->partial_file = fd < 0 ? NULL : partial;
    return fd;
}

bool run_slim(Job *job, Error *error)
{
    const char *path = dump_of(job);
    Progress *progress = &job->host.progress;
    AUTO_CLOSE int fd = open_target(job, error);
    CLEANUP(close_dump_at) Dump *dump = fd < 0 ? NULL : open_process_dump(path, progress, error);
    if (!dump)
        return false;
    if (!slim_dump(dump, &job->session, job->arguments.env, fd, progress, error))
        return fail_about_dump(path, error);
    /* Without a build ID, a program that is newer than its dump is not trusted. */
    struct stat status;
    if (job->partial_file && !is_standard_stream(path) && stat(path, &status) == 0)
        futimens(fd, (struct timespec[]){status.st_atim, status.st_mtim});
    if (!is_whole_file(dump)) {
        job->status = STATUS_INCOMPLETE;
        job->remark = arena_printf(&job->arena,
                                   "gdbext slim: %s is damaged or cut short, so the slim core has "
                                   "only what could be read; if you have a complete copy, use that",
                                   path);
    }
    return true;
}

bool run_slim_process(Job *job, Error *error)
{
    Progress *progress = &job->host.progress;
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes("-", progress, error);
    return dump && live_read_outline(dump, SLIM_PROCESS_MEMORY_FD, error) &&
           slim_for_handler(dump, &job->session, STDOUT_FILENO, progress, error);
}
