/* Prints how many microseconds one operation takes: starting a process, or a thread. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

static pthread_barrier_t all_started;

static void *do_nothing(void *unused)
{
    return NULL;
}

static void *wait_for_all(void *unused)
{
    pthread_barrier_wait(&all_started);
    return NULL;
}

static void check(int error)
{
    if (error)
        exit(1);
}

static void start_processes(char *self, int count)
{
    extern char **environ;
    for (int i = 0; i < count; i++) {
        pid_t child;
        check(posix_spawn(&child, self, NULL, NULL, (char *[]){self, NULL}, environ));
        waitpid(child, NULL, 0);
    }
}

static void start_threads_in_turn(int count)
{
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        check(pthread_create(&thread, NULL, do_nothing, NULL));
        pthread_join(thread, NULL);
    }
}

static void start_threads_together(int count)
{
    pthread_t threads[count];
    pthread_barrier_init(&all_started, NULL, count);
    for (int i = 0; i < count; i++)
        check(pthread_create(&threads[i], NULL, wait_for_all, NULL));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argument_count, char **arguments)
{
    if (argument_count < 3)
        return 0;
    int count = atoi(arguments[2]);
    double started = now_us();
    if (strcmp(arguments[1], "processes") == 0)
        start_processes(arguments[0], count);
    else if (strcmp(arguments[1], "in-turn") == 0)
        start_threads_in_turn(count);
    else
        start_threads_together(count);
    printf("%f\n", (now_us() - started) / count);
}
