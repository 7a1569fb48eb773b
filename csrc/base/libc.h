/* What musl or glibc 2.28 lack. */
#pragma once

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#ifndef TRAP_HWBKPT
#define TRAP_HWBKPT 4
#endif

#ifndef __GLIBC__
#define TEMP_FAILURE_RETRY(call)                                                                   \
    ({                                                                                             \
        long result_;                                                                              \
        while ((result_ = (long)(call)) == -1 && errno == EINTR)                                   \
            continue;                                                                              \
        result_;                                                                                   \
    })
#define malloc_trim(kept) (void)0 /* musl gives memory back as it is freed */
#endif
