/* Preloaded, it makes the engine's clock run 50 times as fast. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC_COARSE)
        *now = (struct timespec){now->tv_sec * 50 + now->tv_nsec / 20000000};
    return result;
}
