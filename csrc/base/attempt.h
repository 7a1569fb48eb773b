/* An attempt is one call into the engine. A system failure during it, such as a failed allocation
 * or read, is recorded where it happens. The attempt then ends as an error and caches nothing, even
 * if some caller took the NULL or the short count for "there is none". */
#pragma once

#include <errno.h>
#include <stdatomic.h>

#include "base/error.h"

typedef struct Attempt {
    struct Attempt *outer;
    atomic_bool failed;
    atomic_bool abandoned; /* a library may still hold its locks, so no guarded work runs again */
    Error error;           /* the first failure */
    /* Runs at the end, and may still fail the attempt. See session_use. */
    void (*review)(void *context);
    void *context;
} Attempt;

/* An inner attempt's failures do not fail the outer one, so use one for optional work. During an
 * attempt, a page of a mapped file that was truncated reads as zeros and fails the attempt. */
void attempt_begin(Attempt *attempt);
/* False, with the first failure in `error`, if its results must not be used. */
MUST_USE bool attempt_end(Attempt *attempt, Error *error);
Attempt *attempt_current(void); /* NULL outside of any */

void attempt_fail(ErrorCode code, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Fails it with errno's cause, as in "cannot read /bin/sh: Input/output error". */
void attempt_fail_errno(const char *verb, const char *path);
bool attempt_failed(void);

static inline void *judge_allocation(void *memory, int errno_before)
{
    if (memory)
        errno = errno_before;
    else
        attempt_fail(ERROR_MEMORY, OUT_OF_MEMORY);
    return memory;
}

/* Every allocation goes through this, as in `allocated(malloc(size))`. One that succeeds may leave
 * ENOMEM, as glibc's does when a thread's heap passes 64 MB, and a guard would believe that. */
#define allocated(allocation)                                                                      \
    ({                                                                                             \
        int errno_before_ = errno;                                                                 \
        judge_allocation(allocation, errno_before_);                                               \
    })

/* For work with libelf and libdw on the file at `path`, which may be NULL. They report a failed
 * allocation or read like a missing attribute, or crash on it; either fails the attempt. After a
 * crash the work's cleanups have not run, so it should own little. */
void attempt_guard(void (*work)(void *context), void *context, const char *path);
/* The guard detects failures by errno. Guarded work calls this before it overwrites errno. */
void attempt_check_errno(const char *path);
/* Leaves the guarded work, as libdw's out-of-memory handler must. */
__attribute__((noreturn)) void attempt_abandon(void);

/* Runs `work` on this thread as part of an attempt, which may be another thread's. It is outside of
 * any guard, and leaves errno as it was. */
void attempt_assist(Attempt *attempt, void (*work)(void *context), void *context);
