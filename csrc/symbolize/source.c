#include "symbolize/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "io/codec.h"
#include "io/files.h"

enum { POLL_MS = 100, PIPE_BUFFER = 1 << 20 };

bool source_open(Source *source, int fd, Progress *progress, Error *error)
{
    *source = (Source){fd, progress, {.fd = -1, .spool = -1}};
    uint8_t head[16];
    fcntl(fd, F_SETPIPE_SZ, PIPE_BUFFER);
    if (lseek(fd, 0, SEEK_CUR) != 0 || !codec_for(head, read_at(fd, 0, head, sizeof head)))
        return true;
    return input_adopt(&source->input, fcntl(fd, F_DUPFD_CLOEXEC, 0), progress, error) &&
           (source->stream = stream_open(&source->input, error));
}

void source_close(Source *source)
{
    stream_close(TAKE(source->stream));
    input_close(&source->input);
}

bool source_is_ready(const Source *source, int milliseconds)
{
    return poll(&(struct pollfd){source->fd, POLLIN, 0}, 1, milliseconds) > 0;
}

bool source_read(Source *source, char *buffer, size_t size, size_t *got, Error *error)
{
    *got = 0;
    while (progress_tick(source->progress, "", 0, 0)) {
        /* The bytes before a fault are good; the next read meets it again. */
        if (source->stream)
            return stream_read(source->stream, (uint8_t *)buffer, size, got, error) || *got;
        if (!source_is_ready(source, POLL_MS))
            continue;
        ssize_t count = read(source->fd, buffer, size);
        if (count >= 0) {
            *got = (size_t)count;
            return true;
        }
        if (errno != EINTR && errno != EAGAIN)
            return FAIL(error, ERROR_SYSTEM, "cannot read the log: %s; check its path",
                        strerror(errno));
    }
    return fail_cancelled(error);
}
