#include "base/progress.h"

#include <time.h>

#include "base/attempt.h"

enum { UPDATE_INTERVAL_MS = 100 };

uint64_t monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool progress_tick(Progress *progress, const char *activity, uint64_t done, uint64_t total)
{
    if (!progress->update || progress->cancelled)
        return !progress->cancelled;
    uint64_t now = monotonic_ms();
    if (now < progress->next_update_ms)
        return true;
    /* The first tick only starts the clock, so that quick jobs show nothing. */
    if (progress->next_update_ms)
        progress->cancelled = !progress->update(progress->context, activity, done, total);
    if (progress->cancelled) /* partial results must not be cached */
        attempt_fail(ERROR_CANCELLED, "interrupted");
    progress->next_update_ms = now + UPDATE_INTERVAL_MS;
    return !progress->cancelled;
}
