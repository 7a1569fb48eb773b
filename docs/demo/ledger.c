/* A program that hangs: two threads take the same two locks in opposite orders. */
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;

/* Makes the bad timing happen in every run. */
static void wait_until_both_hold_a_lock(void)
{
    static atomic_int holders;
    for (holders++; holders < 2;)
        ;
}

static void *transfer(void *unused)
{
    pthread_mutex_lock(&accounts_lock);
    wait_until_both_hold_a_lock();
    pthread_mutex_lock(&journal_lock);
    pthread_mutex_unlock(&journal_lock);
    pthread_mutex_unlock(&accounts_lock);
    return unused;
}

static void *audit(void *unused)
{
    pthread_mutex_lock(&journal_lock);
    wait_until_both_hold_a_lock();
    pthread_mutex_lock(&accounts_lock);
    pthread_mutex_unlock(&accounts_lock);
    pthread_mutex_unlock(&journal_lock);
    return unused;
}

int main(void)
{
    pthread_t first, second;
    pthread_create(&first, NULL, transfer, NULL);
    pthread_create(&second, NULL, audit, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    return 0;
}
