/* Crashes as its first argument says, in ways that servers do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../settle.h"

static pthread_mutex_t locks[2];
static pthread_barrier_t both;
static volatile int steps;

/* Servers move the environment to the heap, to write their title over it. PostgreSQL makes a new
 * list; nginx changes the old one, and its workers then use an empty one. */
static void set_title(int in_place)
{
    static char *fresh[1000];
    char **list = in_place ? environ : fresh;
    for (size_t i = 0; environ[i]; i++) {
        char *old = environ[i];
        list[i] = strdup(old);
        memset(old, 0, strlen(old));
    }
    environ = fresh;
}

static void deadlock(size_t first)
{
    pthread_mutex_lock(&locks[first]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&locks[!first]);
}

static void *bill(void *first)
{
    deadlock(first != NULL);
    return "bill";
}

static void *ship(void *first)
{
    deadlock(first != NULL);
    return "ship";
}

static void watch(void *(*work)(void *))
{
    pthread_t thread;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&thread, NULL, work, NULL);
    pthread_create(&thread, NULL, work, "");
    settle();
}

static void *outlive_main(void *unused)
{
    for (char state = 0; state != 'Z'; usleep(1000)) {
        FILE *status = fopen("/proc/self/stat", "r");
        fscanf(status, "%*d %*s %c", &state);
        fclose(status);
    }
    abort();
}

static void pong(void);

static void ping(void)
{
    volatile char frame[100] = {0};
    pong();
    steps += frame[0];
}

static void pong(void)
{
    volatile char frame[100] = {0};
    ping();
    steps += frame[0];
}

int main(int count, char **arguments)
{
    const char *mode = arguments[1];
    char copy[100];
    if (strcmp(mode, "bill") == 0 || strcmp(mode, "ship") == 0) {
        watch(*mode == 'b' ? bill : ship);
    } else if (strcmp(mode, "main-ends") == 0) {
        pthread_create(&(pthread_t){0}, NULL, outlive_main, NULL);
        pthread_exit(NULL);
    } else if (strcmp(mode, "recurses") == 0) {
        ping();
    } else if (strcmp(mode, "stale") == 0) {
        long **volatile order = calloc(1, 40);
        free(order);
        return (int)**order;
    } else if (strcmp(mode, "url") == 0) {
        sscanf(getenv("KEY"), "db://bob:%[^@]", copy);
    } else if (strcmp(mode, "option") == 0) {
        strcpy(copy, arguments[2] + 2);
    } else if (strcmp(mode, "retitled") == 0) {
        strcpy(copy, arguments[2]);
        memset(arguments[2], '-', strlen(copy));
        if (count > 3)
            steps = *(volatile int *)0x12345678;
    } else if (strcmp(mode, "setenv") == 0) {
        setenv("KEY", fgets(copy, sizeof copy, fopen(arguments[2], "r")), 1);
    } else {
        strcpy(copy, getenv("KEY"));
        set_title(strcmp(mode, "title-in-place") == 0);
    }
    abort();
}
