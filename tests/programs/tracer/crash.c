/* Does some work in two threads, then dies in the way that the argument names. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static pthread_barrier_t ready;
static int *volatile nowhere;
static volatile size_t too_much = 400;

NOINLINE void tick(void)
{
}

NOINLINE void parse_field(void)
{
    tick();
}

NOINLINE void parse_record(void)
{
    for (int i = 0; i < 3; i++)
        parse_field(); /* line: field */
}

NOINLINE void wait_for_work(void)
{
    pthread_barrier_wait(&ready);
    pause();
}

NOINLINE void *idler(void *unused)
{
    tick();
    wait_for_work();
    return NULL;
}

NOINLINE void store(void)
{
    *nowhere = 1;
}

NOINLINE void copy_name(void)
{
    char name[16];
    memset(name, 'A', too_much);
    __asm__ volatile("" : : "r"(name) : "memory");
}

NOINLINE void descend(void)
{
    descend();
    tick();
}

NOINLINE void handle(const char *how)
{
    parse_record();
    if (!strcmp(how, "smash"))
        copy_name(); /* line: smash */
    if (!strcmp(how, "overflow"))
        descend();
    store(); /* line: store */
}

NOINLINE void serve(const char *how)
{
    for (int i = 0; i < 5000; i++)
        tick();
    handle(how); /* line: handle */
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, idler, NULL);
    pthread_barrier_wait(&ready);
    serve(argv[1]); /* line: serve */
}
