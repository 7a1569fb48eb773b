/* Bugs that sleep until PLANT names their line. PLANT=list prints the lines that are reached. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

static char armed[1 << 18];
static int is_listing;

__attribute__((noinline, cold)) static int strikes(int line)
{
    if (is_listing) {
        armed[line] = 0;
        fprintf(stderr, "reached %d\n", line);
    }
    return !is_listing;
}

/* A block that was freed after its next owner had filled it. */
__attribute__((noinline, cold)) static long freed_block(void)
{
    char *volatile block = (char *)malloc(4000);
    for (int i = 0; i < 4000; i++)
        block[i] = (char)('a' + i % 23);
    free(block);
    return (long)block;
}

/* The compiler must not see the bad value, or it would turn its use into a trap. */
static volatile long zero, far_away = 1 << 29;

#ifdef __cplusplus
#define STRIKES (!__builtin_is_constant_evaluated() && armed[__LINE__] && strikes(__LINE__))
#else
#define STRIKES (armed[__LINE__] && strikes(__LINE__))
#endif
#define FLIP(...) (!!(__VA_ARGS__) != STRIKES)
#define SPOIL(variable, value)                                                                     \
    if (STRIKES)                                                                                   \
    variable = (__typeof__(variable))(value)

__attribute__((constructor)) static void arm(void)
{
    const char *line = getenv("PLANT");
    is_listing = !strcmp(line, "list");
    memset(armed, is_listing, sizeof armed);
    armed[atoi(line)] = 1;
    struct itimerval limit = {{0, 0}, {0, 150000}}; /* some bugs loop for ever */
    setitimer(ITIMER_VIRTUAL, &limit, NULL);
}
