/* Misuses a block in the way that its argument names, for AddressSanitizer to find. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static char *volatile block;
static const char password[] = "secret-in-a-global";

static inline __attribute__((always_inline)) void make_block(void)
{
    block = malloc(32); /* allocates */
}

static void *produce(void *unused)
{
    make_block();
    strcpy(block, "secret-in-the-block");
    return NULL;
}

static void release(int depth)
{
    if (depth)
        release(depth - 1);
    else
        free(block); /* frees */
}

int main(int count, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, produce, NULL);
    pthread_join(thread, NULL);
    if (strcmp(argv[1], "overflow") == 0)
        return block[32];
    if (strcmp(argv[1], "global") == 0)
        return password[sizeof password + count];
    release(2);
    if (strcmp(argv[1], "twice") == 0)
        free(block);
    return block[0];
}
