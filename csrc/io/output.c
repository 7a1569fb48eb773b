#include "io/output.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { POLL_MS = 100 };

bool write_fully(int fd, const void *bytes, size_t size, Progress *progress)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)bytes + done, size - done);
        if (count < 0 && errno == EAGAIN)
            count = poll(&(struct pollfd){fd, POLLOUT, 0}, 1, POLL_MS) < 0 ? -1 : 0;
        if (count < 0 && (errno != EINTR || !progress))
            return false;
        done += count > 0 ? (size_t)count : 0;
        if (done < size && progress && !progress_tick(progress, "", 0, 0)) {
            errno = EINTR;
            return false;
        }
    }
    return true;
}
