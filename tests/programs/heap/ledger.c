/* ledger SEED THREADS BLOCKS: allocates and frees at random, writes down every block, and aborts.
 * Each line of ledger.txt is a state (kept, leaked or freed), an address and a usable size. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    void *kept;
    uintptr_t inverted; /* so that it is no pointer */
    size_t size;
    enum { KEPT, LEAKED, FREED } state;
} Entry;

static Entry *entries;
static size_t thread_count, block_count;
static unsigned seed;
static pthread_barrier_t barrier;

static size_t any_size(unsigned *chance)
{
    int kind = rand_r(chance) % 1000;
    return 1 + rand_r(chance) % (kind < 700 ? 120 : kind < 950 ? 1100 : kind < 998 ? 9000 : 400000);
}

/* Content that a careless reader would take for headers, links or nothing at all. */
static void fill(uintptr_t *words, size_t count, const Entry *other, unsigned *chance)
{
    int kind = rand_r(chance) % 6;
    for (size_t i = 0; i < count; i++) {
        const uintptr_t choices[] = {
            0, 0x21, 0x40, (uintptr_t)other->kept, rand_r(chance) % 256, (uintptr_t)words >> 12};
        words[i] = choices[kind];
    }
}

static void allocate(Entry *entry, const Entry *other, unsigned *chance)
{
    size_t size = any_size(chance);
    int way = rand_r(chance) % 20;
    void *block = way == 0 && size < 10000 ? memalign(256, size)
                  : way == 1               ? calloc(1, size)
                  : way == 2               ? realloc(malloc(size / 2), size)
                                           : malloc(size);
    size = malloc_usable_size(block);
    fill(block, size / sizeof(uintptr_t), other, chance);
    int state = rand_r(chance) % 10 ? KEPT : LEAKED;
    *entry = (Entry){state == KEPT ? block : NULL, ~(uintptr_t)block, size, state};
}

static void release(Entry *entry)
{
    if (entry->state != KEPT)
        return;
    free(entry->kept);
    entry->kept = NULL;
    entry->state = FREED;
}

static void work(size_t number)
{
    unsigned chance = seed * 1000 + number;
    size_t share = block_count / thread_count;
    Entry *own = entries + number * share, *next = entries + (number + 1) % thread_count * share;
    /* The first eighth is never freed, so pointers to it stay good. */
    size_t lasting = share / 8;
    for (size_t i = 0; i < share; i++) {
        allocate(&own[i], &own[rand_r(&chance) % lasting], &chance);
        if (i > lasting && rand_r(&chance) % 3 == 0)
            release(&own[lasting + rand_r(&chance) % (i - lasting)]);
    }
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < share / 5; i++)
        release(&next[lasting + rand_r(&chance) % (share - lasting)]);
    pthread_barrier_wait(&barrier);
}

static void *run(void *number)
{
    pthread_barrier_wait(&barrier);
    work((size_t)number);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    static const char *const states[] = {"kept", "leaked", "freed"};
    seed = atoi(argv[1]);
    thread_count = atoi(argv[2]);
    block_count = atoi(argv[3]) / thread_count * thread_count;
    entries = mmap(NULL, block_count * sizeof *entries, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_barrier_init(&barrier, NULL, thread_count);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    for (size_t i = 1; i < thread_count; i++)
        pthread_create(&(pthread_t){0}, &attributes, run, (void *)i);
    pthread_barrier_wait(&barrier);
    work(0);
    int fd = open("ledger.txt", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (Entry *entry = entries; entry < entries + block_count; entry++) {
        char line[80];
        int size = snprintf(line, sizeof line, "%s %zx %zu\n", states[entry->state],
                            (size_t)~entry->inverted, entry->size);
        if (write(fd, line, size) != size)
            return 1;
    }
    abort();
}
