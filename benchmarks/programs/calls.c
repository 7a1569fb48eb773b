/* calls N THREADS: each thread computes the Nth Fibonacci number, the slow way. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static long fib(long n)
{
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static void *work(void *n)
{
    return (void *)fib((long)n);
}

int main(int argc, char **argv)
{
    long n = atol(argv[1]), count = atol(argv[2]);
    pthread_t threads[count];
    void *result = NULL;
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)n);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], &result);
    printf("fib = %ld\n", (long)result);
}
