#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "cli/job.h"
#include "dump/open.h"
#include "io/files.h"
#include "io/output.h"
#include "io/paths.h"
#include "render/terminal.h"

static bool is_slim_core(const char *path)
{
    Progress progress = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open(path, &progress, &(Error){0});
    return dump && dump->slim_note.size;
}

static bool may_be_dump(const char *path)
{
    char head[4096] = "";
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    size_t size = fd < 0 ? 0 : read_at(fd, 0, head, sizeof head - 1);
    return strlen(head) < size || starts_with(head, "ProblemType:");
}

bool check_output(const char *output, const Strings *inputs, bool may_replace_slim, Error *error)
{
    struct stat target, source;
    if (is_standard_stream(output) || stat(output, &target) != 0 || !S_ISREG(target.st_mode))
        return true;
    VEC_EACH (input, inputs) {
        if ((same_text(*input, "-") ? fstat(STDIN_FILENO, &source) : stat(*input, &source)) == 0 &&
            source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return FAIL(error, ERROR_USAGE,
                        "%s is an input too, and would be lost; name another with -o", output);
    }
    if (may_be_dump(output) && !(may_replace_slim && is_slim_core(output)))
        return FAIL(error, ERROR_USAGE,
                    "%s may be a dump; remove it first, or name another with -o", output);
    return true;
}

bool fail_output(const char *output, Error *error)
{
    if (is_standard_stream(output) && errno == EBADF)
        return FAIL(error, ERROR_SYSTEM, "standard output is closed; name a file with -o");
    if (is_standard_stream(output))
        return FAIL(error, errno == EPIPE ? ERROR_UNREAD : ERROR_SYSTEM,
                    "cannot write the result: %s; %s", strerror(errno), next_step(errno, NULL));
    return FAIL(error, ERROR_SYSTEM, "cannot write %s: %s; name another with -o", output,
                strerror(errno));
}

int open_output(const char *output, Error *error)
{
    int fd = is_standard_stream(output)
                 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                 : open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        fail_output(output, error);
    return fd;
}

bool write_output(const char *output, const Text *result, Error *error)
{
    AUTO_CLOSE int fd = open_output(output, error);
    if (fd < 0)
        return false;
    return (write_fully(fd, result->bytes, result->size, NULL) &&
            close(take_descriptor(&fd)) == 0) ||
           fail_output(output, error);
}

bool wants_colour(void)
{
    return !setting("NO_COLOR") && !same_text(getenv("TERM"), "dumb") && isatty(STDOUT_FILENO);
}

size_t output_width(void)
{
    struct winsize window = {0};
    long columns = strtol(setting("COLUMNS") ?: "", NULL, 10);
    if (columns <= 0 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0)
        columns = window.ws_col;
    return columns > 0 ? min_u64((uint64_t)columns, UINT16_MAX) : USUAL_WIDTH;
}
