/* A program whose malloc, and other functions that the tracer might use, are instrumented. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Alignas(16) char heap[1 << 24];
static atomic_size_t used, mallocs;

void *malloc(size_t size)
{
    mallocs++;
    return heap + atomic_fetch_add(&used, (size + 31) & ~(size_t)15);
}

void free(void *block)
{
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *block, size_t size)
{
    return block ? memmove(malloc(size), block, size) : malloc(size);
}

pid_t getpid(void)
{
    return (pid_t)syscall(SYS_getpid);
}

static void *worker(void *unused)
{
    return strdup("text");
}

int main(void)
{
    puts("mallocs:");
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, worker, NULL);
        pthread_join(thread, NULL);
    }
    printf("%zu\n", (size_t)mallocs);
}
