#include "io/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/vec.h"

enum { HOLE_SIZE = 4096 };

bool means_absent(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP || code == ENAMETOOLONG ||
           code == EISDIR || code == EINVAL;
}

bool means_system_failure(int code)
{
    return !means_absent(code) && code != EACCES && code != EPERM;
}

void note_open_failure(const char *path)
{
    if (means_system_failure(errno))
        attempt_fail_errno("open", path);
}

int open_regular(int folder, const char *path, struct stat *status)
{
    bool exists = fstatat(folder, path, status, 0) == 0;
    if (exists && !S_ISREG(status->st_mode)) {
        errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    int fd = exists ? openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (fd < 0)
        note_open_failure(path);
    return fd;
}

char *resolve_path(const char *path)
{
    char *resolved = realpath(path, NULL);
    if (!resolved)
        note_open_failure(path);
    return resolved;
}

int open_in_memory(const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        attempt_fail_errno("create", "a file in memory");
    return fd;
}

const char *path_of_descriptor(int fd, char path[PATH_MAX])
{
    int cause = errno;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    errno = cause;
    return length > 0 ? path : "a file";
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

FileStamp stamp_of(const struct stat *status)
{
    return (FileStamp){status->st_ino, (uint64_t)status->st_size, nanoseconds(status->st_mtim),
                       nanoseconds(status->st_ctim)};
}

FileStamp stamp_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? stamp_of(&status) : (FileStamp){0};
}

bool stamp_equal(FileStamp a, FileStamp b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

const char *scratch_folder(void)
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
    int refusal = 0;
    for (const char *end = path; *end && access(path, F_OK) != 0;) {
        end = strchrnul(end + 1, '/');
        snprintf(partial, sizeof partial, "%.*s", (int)(end - path), path);
        if (mkdir(partial, 0700) != 0 && errno != EEXIST && !refusal)
            refusal = errno;
    }
    if (access(path, W_OK) == 0)
        return true;
    errno = refusal ?: errno;
    return false;
}

size_t read_at(int fd, uint64_t offset, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            attempt_fail_errno("read", path_of_descriptor(fd, (char[PATH_MAX]){0}));
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    return done;
}

bool read_to_end(int fd, size_t limit, Text *content)
{
    char piece[1 << 16];
    ssize_t got = 1;
    while (content->size <= limit && !content->failed && (got = read(fd, piece, sizeof piece)) > 0)
        text_append(content, piece, (size_t)got);
    return got >= 0 && !content->failed;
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
    static const uint8_t zeros[HOLE_SIZE] __attribute__((aligned(64)));
    for (size_t at = 0; at < size; at += sizeof zeros) {
        if (memcmp(bytes + at, zeros, min_u64(sizeof zeros, size - at)) != 0)
            return false;
    }
    return true;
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

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool visit_file(const char *path, FileVisitor *visit, void *context)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    return (fd < 0 && means_absent(errno)) || visit(context, path, fd);
}

/* Not with fts, which in glibc crashes when memory runs out. */
static bool walk(const char *path, int depth, const char *left_out, FileVisitor *visit,
                 void *context)
{
    struct dirent **children;
    int count = scandir(path, &children, NULL, by_name);
    if (count < 0 && errno == ENOTDIR)
        return visit_file(path, visit, context);
    if (count < 0) {
        note_open_failure(path);
        return means_absent(errno) || visit(context, path, -1);
    }
    bool go_on = true;
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *child = children[i];
        if (!go_on || in_word_list(". ..", child->d_name) ||
            (!depth && in_word_list(left_out, child->d_name)))
            continue;
        AUTO_FREE Text name = {0};
        text_printf(&name, "%s/%s", path, child->d_name);
        struct stat status;
        bool is_folder = child->d_type == DT_UNKNOWN
                             ? lstat(text_string(&name), &status) == 0 && S_ISDIR(status.st_mode)
                             : child->d_type == DT_DIR;
        go_on = is_folder || (!depth && child->d_type != DT_REG)
                    ? walk(text_string(&name), depth + 1, left_out, visit, context)
                    : visit_file(text_string(&name), visit, context);
    }
    free(children);
    return go_on;
}

void walk_files(const char *root, const char *left_out, FileVisitor *visit, void *context)
{
    walk(root, 0, left_out, visit, context);
}
