/* Writing to what the user has named, which may be a pipe. */
#pragma once

#include <stddef.h>

#include "base/progress.h"

/* Waits for a full pipe, also one that its reader has made non-blocking, as Node does. False with
 * errno set. A signal ends the wait if it cancels `progress`, or if that is NULL. */
MUST_USE bool write_fully(int fd, const void *bytes, size_t size, Progress *progress);
