#include "io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/vec.h"
#include "io/files.h"

enum { POLL_MS = 100, PIPE_BUFFER = 1 << 20 };

static bool fail_read(Error *error)
{
    return FAIL(error, ERROR_SYSTEM, "cannot be read: %s; check the path and its permissions",
                strerror(errno));
}

static bool receive(Input *input, uint8_t *buffer, size_t size, size_t *got, Error *error)
{
    if (input->source)
        return input->source(input->context, buffer, size, got, error);
    for (*got = 0; *got < size;) {
        if (!progress_tick(input->progress, "Reading", 0, 0))
            return fail_cancelled(error);
        if (poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, POLL_MS) <= 0)
            continue;
        ssize_t count = read(input->fd, buffer + *got, size - *got);
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR && errno != EAGAIN)
            return fail_read(error);
    }
    return true;
}

static void spool(Input *input, const uint8_t *bytes, size_t size)
{
    if (input->last_pass) {
        input->size += size;
        return;
    }
    if (!input->spool_error.code && input->spool < 0)
        input->spool = open_scratch(&input->spool_error);
    if (!input->spool_error.code && !write_sparse(input->spool, input->size, bytes, size)) {
        fail_scratch_write(&input->spool_error);
        close_descriptor_at(&input->spool);
    }
    input->size += size;
}

bool input_adopt(Input *input, int fd, Progress *progress, Error *error)
{
    *input = (Input){.fd = fd, .spool = -1, .progress = progress};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_read(error);
    if (S_ISDIR(status.st_mode))
        return FAIL(error, ERROR_NOT_A_DUMP, "is a directory; name a dump inside it");
    input->modified = status.st_mtim;
    input->is_pipe = !S_ISREG(status.st_mode);
    if (input->is_pipe) {
        fcntl(fd, F_SETPIPE_SZ, PIPE_BUFFER);
        if (!receive(input, input->head, INPUT_HEAD, &input->head_size, error))
            return false;
        spool(input, input->head, input->head_size);
    } else {
        input->size = (uint64_t)status.st_size;
        input->head_size = read_at(fd, 0, input->head, INPUT_HEAD);
    }
    return input->head_size ||
           FAIL(error, ERROR_NOT_A_DUMP,
                "is empty; if a crash left it, check `ulimit -c` and the free disk space there");
}

bool input_open(Input *input, const char *path, Progress *progress, Error *error)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        note_open_failure(path);
    return input_adopt(input, fd, progress, error);
}

bool input_from_source(Input *input, InputSource *source, void *context, Progress *progress,
                       Error *error)
{
    *input = (Input){
        -1, source, context, .is_pipe = true, .last_pass = true, .spool = -1, .progress = progress};
    bool received = receive(input, input->head, INPUT_HEAD, &input->head_size, error);
    input->size = input->head_size;
    return received;
}

bool input_take_file(Input *input, int *fd, Error *error)
{
    if (input->spool_error.code) {
        *error = input->spool_error;
        return false;
    }
    if (input->is_pipe && ftruncate(input->spool, (off_t)input->size) != 0)
        return fail_scratch_write(error);
    *fd = take_descriptor(input->is_pipe ? &input->spool : &input->fd);
    return true;
}

void input_close(Input *input)
{
    close_descriptor_at(&input->fd);
    close_descriptor_at(&input->spool);
}

bool input_read(Input *input, uint64_t offset, uint8_t *buffer, size_t size, size_t *got,
                Error *error)
{
    *got = 0;
    if (!input->is_pipe) {
        *got = read_at(input->fd, offset, buffer, size);
        return true;
    }
    if (offset < input->head_size) {
        *got = min_u64(size, input->head_size - offset);
        memcpy(buffer, input->head + offset, *got);
    }
    if (*got < size && offset + *got < input->size) {
        if (input->spool_error.code) {
            *error = input->spool_error;
            return false;
        }
        /* Trailing zeros were not written, so the spool may be shorter than the input. */
        size_t wanted = min_u64(size - *got, input->size - offset - *got);
        size_t stored = read_at(input->spool, offset + *got, buffer + *got, wanted);
        memset(buffer + *got + stored, 0, wanted - stored);
        *got += wanted;
    }
    size_t fresh = 0;
    if (*got < size && offset + *got == input->size) {
        if (!receive(input, buffer + *got, size - *got, &fresh, error))
            return false;
        spool(input, buffer + *got, fresh);
    }
    *got += fresh;
    return true;
}
