#include "preload/handler/stderr.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "preload/handler/system.h"

static struct stat first;
static bool was_open;

void stderr_remember(void)
{
    was_open = fstat(STDERR_FILENO, &first) == 0;
}

/* A program may well point it at a log of its own, with dup2 or freopen. */
bool stderr_is_for_messages(void)
{
    struct stat now;
    if (fstat(STDERR_FILENO, &now) != 0 ||
        (was_open && now.st_dev == first.st_dev && now.st_ino == first.st_ino))
        return true;
    long flags = syscall(SYS_fcntl, STDERR_FILENO, F_GETFL);
    if (flags & O_APPEND || (S_ISCHR(now.st_mode) && isatty(STDERR_FILENO)))
        return true;
    bool closes_on_exec = syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) & FD_CLOEXEC;
    return (flags & O_ACCMODE) == O_WRONLY && was_open && !closes_on_exec;
}
