/* main waits for a condition, while a worker is stuck in the function that the argument names. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static sem_t never;

static void *bill(void *unused)
{
    sem_wait(&never);
    return unused;
}

static void *ship(void *unused)
{
    sem_wait(&never);
    return unused;
}

int main(int argc, char **argv)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t done = PTHREAD_COND_INITIALIZER;
    pthread_t worker;
    sem_init(&never, 0, 0);
    pthread_create(&worker, NULL, argc > 1 && !strcmp(argv[1], "ship") ? ship : bill, NULL);
    dprintf(1, "ready %d\n", getpid());
    pthread_mutex_lock(&lock);
    return pthread_cond_wait(&done, &lock);
}
