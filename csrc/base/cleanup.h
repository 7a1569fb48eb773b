/* Cleanup by scope: a variable declared with one of these is released when it goes out of scope. */
#pragma once

#include <stdlib.h>

#include "base/libc.h"

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer_at)
#define AUTO_CLOSE CLEANUP(close_descriptor_at)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Moves a pointer out of its variable, so that the cleanup does not release it. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_descriptor(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void free_pointer_at(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_descriptor_at(int *fd)
{
    if (*fd >= 0)
        close(take_descriptor(fd));
}
