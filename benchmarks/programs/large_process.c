/* A process that is large in one way, and then crashes.
 *   large_process libraries COUNT   loads lib0.so and so on; a thread waits inside each ten
 *   large_process mappings COUNT    maps pages of files and anonymous pages in turn
 *   large_process sparse GIB        touches one page in each 64 MiB of its heap */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, CHAIN = 10, FILES = 100 };
typedef void Link(void **rest);
static pthread_barrier_t all_inside;

static void wait_inside(void **rest)
{
    pthread_barrier_wait(&all_inside);
    pause();
}

static void *follow(void *chain)
{
    (*(Link **)chain)((void **)chain + 1);
    return NULL;
}

static void load_libraries(long count)
{
    pthread_barrier_init(&all_inside, NULL, count / CHAIN + 1);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (long first = 0; first + CHAIN <= count; first += CHAIN) {
        void **chain = calloc(CHAIN + 1, sizeof *chain);
        for (long i = 0; i < CHAIN; i++) {
            char name[64];
            snprintf(name, sizeof name, "./lib/lib%ld.so", first + i);
            chain[i] = dlsym(dlopen(name, RTLD_NOW), "pass_on");
        }
        chain[CHAIN] = wait_inside;
        pthread_create(&(pthread_t){0}, &small, follow, chain);
    }
    pthread_barrier_wait(&all_inside);
    usleep(200000);
}

static void map_pages(long count)
{
    for (long i = 0; i < count / 2; i++) {
        char name[64];
        snprintf(name, sizeof name, "segment%ld.idx", i % FILES);
        int fd = open(name, O_RDWR | O_CREAT, 0600);
        if (ftruncate(fd, PAGE) != 0)
            exit(1);
        mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
        close(fd);
        long *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = i;
    }
}

static void reserve_heap(long gib)
{
    for (long i = 0; i < gib * 16; i++) {
        long *block = mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        madvise(block, 64 << 20, MADV_NOHUGEPAGE);
        *block = i + 1;
    }
}

__attribute__((noinline)) static int read_setting(volatile int *setting)
{
    return *setting;
}

int main(int argc, char **argv)
{
    long count = atol(argv[2]);
    if (strcmp(argv[1], "libraries") == 0)
        load_libraries(count);
    else if (strcmp(argv[1], "mappings") == 0)
        map_pages(count);
    else
        reserve_heap(count);
    return read_setting((int *)(long)argc) + 1;
}
