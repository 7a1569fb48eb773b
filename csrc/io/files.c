#include "io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/vec.h"

enum { HOLE_SIZE = 4096 };

int open_regular(int folder, const char *path, struct stat *status)
{
    if (fstatat(folder, path, status, 0) != 0)
        return -1;
    if (!S_ISREG(status->st_mode)) {
        errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    return openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static const char *scratch_folder(void)
{
    /* /tmp is often in memory, and an unpacked core can be large. */
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

bool fail_scratch_write(Error *error)
{
    return FAIL(error, ERROR_SYSTEM,
                "cannot write a temporary file in %s: %s; set TMPDIR to a folder with free space",
                scratch_folder(), strerror(errno));
}

int open_scratch(Error *error)
{
    int fd = open(scratch_folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/gdbext-XXXXXX", scratch_folder());
        fd = mkostemp(path, O_CLOEXEC);
        if (fd >= 0)
            unlink(path);
    }
    if (fd < 0)
        fail_scratch_write(error);
    return fd;
}

bool make_folders(const char *path)
{
    char partial[PATH_MAX];
    for (const char *end = path; *end && access(path, F_OK) != 0;) {
        end = strchrnul(end + 1, '/');
        snprintf(partial, sizeof partial, "%.*s", (int)(end - path), path);
        mkdir(partial, 0700);
    }
    return access(path, W_OK) == 0;
}

size_t read_at(int fd, uint64_t offset, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    return done;
}

bool write_at(int fd, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done)));
        if (put <= 0)
            return false;
        done += (size_t)put;
    }
    return true;
}

bool all_zero(const uint8_t *bytes, size_t size)
{
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool write_sparse(int fd, uint64_t offset, const uint8_t *bytes, size_t size)
{
    size_t run = 0;
    for (size_t at = 0; at < size; at += HOLE_SIZE) {
        size_t piece = min_u64(HOLE_SIZE, size - at);
        if (!all_zero(bytes + at, piece))
            continue;
        if (!write_at(fd, offset + run, bytes + run, at - run))
            return false;
        run = at + piece;
    }
    return write_at(fd, offset + run, bytes + run, size - run);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

void walk_files(const char *root, FileVisitor *visit, void *context)
{
    char *roots[] = {(char *)root, NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, by_name);
    if (!tree)
        return;
    for (FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
            continue;
        struct stat status;
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, entry->fts_path, &status);
        if (fd >= 0 && !visit(context, entry->fts_path, fd))
            break;
    }
    fts_close(tree);
}
