/* many_threads COUNT: crashes once that many threads wait, each 20 calls deep. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t all_deep;

static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    pthread_barrier_wait(&all_deep);
    pause();
}

static void *work(void *unused)
{
    descend(20);
    return unused;
}

int main(int argc, char **argv)
{
    int count = atoi(argv[argc - 1]);
    pthread_barrier_init(&all_deep, NULL, count + 1);
    for (pthread_t thread; count--;)
        pthread_create(&thread, NULL, work, NULL);
    pthread_barrier_wait(&all_deep);
    return *(volatile int *)8;
}
