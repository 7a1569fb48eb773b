// One bug for each sanitizer.
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

int total;
int *volatile shelf;

KEEP int add_tax(int n)
{
    return n + INT_MAX;
}

KEEP int use_stale(int n)
{
    shelf = new int[4];
    delete[] shelf;
    return shelf[n];
}

KEEP void use_unset()
{
    shelf = (int *)malloc(8);
    if (shelf[1])
        puts("set");
}

KEEP void *count(void *)
{
    total++;
    return nullptr;
}

KEEP void *lose_order(void *)
{
    shelf = (int *)malloc(800);
    return nullptr;
}

KEEP void *lose_cart(void *)
{
    shelf = (int *)malloc(80);
    return nullptr;
}

static void in_thread(void *(*work)(void *))
{
    pthread_t thread;
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
}

KEEP void drop_held_lock()
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_mutex_destroy(&lock);
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "race")) {
        pthread_t thread;
        pthread_create(&thread, nullptr, count, nullptr);
        usleep(50000); // either order is a race, but one that is at the same instant can be missed
        count(nullptr);
        pthread_join(thread, nullptr);
    } else if (!strcmp(argv[1], "leak")) {
        in_thread(lose_order);
        in_thread(lose_cart);
        shelf = nullptr;
    } else if (!strcmp(argv[1], "held")) {
        drop_held_lock();
    } else if (!strcmp(argv[1], "unset")) {
        use_unset();
    } else {
        total = strcmp(argv[1], "stale") ? add_tax(argc) : use_stale(argc);
        fputs("order taken\n", stderr);
    }
}
