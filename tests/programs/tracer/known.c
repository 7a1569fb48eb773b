/* Calls whose counts, depths and times follow from mathematics. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

NOINLINE long fib(int n)
{
    if (n < 2)
        return n;
    long first = fib(n - 1);   /* line: first */
    return first + fib(n - 2); /* line: second */
}

NOINLINE long ackermann(long m, long n)
{
    if (m == 0)
        return n + 1;
    return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

NOINLINE int is_even(int n);

NOINLINE int is_odd(int n)
{
    return n == 0 ? 0 : is_even(n - 1);
}

NOINLINE int is_even(int n)
{
    return n == 0 ? 1 : is_odd(n - 1);
}

/* Every call has a path of its own. */
NOINLINE void right(int n);

NOINLINE void left(int n)
{
    if (n > 1)
        left(n - 1), right(n - 1);
}

NOINLINE void right(int n)
{
    if (n > 1)
        left(n - 1), right(n - 1);
}

/* These call each other, but never recursively. */
NOINLINE void pong(int answer);

NOINLINE void ping(int answer)
{
    if (answer)
        pong(0);
}

NOINLINE void pong(int answer)
{
    if (answer)
        ping(0);
}

static inline __attribute__((always_inline)) void nap(int ms)
{
    usleep(ms * 1000);
}

NOINLINE void rest(int ms)
{
    usleep(ms * 1000);
    nap(2 * ms); /* line: nap */
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        int n = (int)strtol(argv[i + 1], NULL, 10);
        if (!strcmp(argv[i], "fib"))
            printf("%ld\n", fib(n)); /* line: main */
        if (!strcmp(argv[i], "ackermann"))
            printf("%ld\n", ackermann(3, n));
        if (!strcmp(argv[i], "even"))
            printf("%d\n", is_even(n));
        if (!strcmp(argv[i], "branch"))
            left(n);
        if (!strcmp(argv[i], "ping"))
            ping(n), pong(n);
        if (!strcmp(argv[i], "rest"))
            rest(n);
    }
}
