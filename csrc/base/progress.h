/* Progress reports and cancellation for long-running work. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    /* Runs on the thread that called into the engine. Returns false to cancel. May be NULL. */
    bool (*update)(void *context, const char *activity, uint64_t done, uint64_t total);
    void *context;
    uint64_t next_update_ms;
    bool cancelled;
} Progress;

/* Cheap enough for outer loops. False from the first cancel on. `total` is 0 if unknown. */
bool progress_tick(Progress *progress, const char *activity, uint64_t done, uint64_t total);

static inline bool fail_cancelled(Error *error)
{
    return FAIL(error, ERROR_CANCELLED, "interrupted");
}

uint64_t monotonic_ms(void);
