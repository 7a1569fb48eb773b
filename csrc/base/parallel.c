#include "base/parallel.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/vec.h"

enum { MAX_THREADS = 16, THREAD_RESERVE = 64 << 10 };

typedef struct {
    void (*work)(void *context, size_t index);
    void *context;
    size_t count;
    Attempt *attempt;
    atomic_size_t next;
} Batch;

bool cores_are_busy;

size_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0
               ? min_u64((size_t)CPU_COUNT(&cores), MAX_THREADS)
               : 1;
}

bool start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* a fault with its signal blocked kills the process */
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void take_work(void *argument)
{
    Batch *batch = argument;
    for (size_t index; (index = atomic_fetch_add(&batch->next, 1)) < batch->count;)
        batch->work(batch->context, index);
}

static void *help(void *batch)
{
    /* glibc ends the process if a new thread cannot allocate libdw's thread-local variables.
     * And a thread with no room for a heap of its own gets ENOMEM even when malloc succeeds. */
    errno = 0;
    void *volatile reserve = malloc(THREAD_RESERVE);
    bool has_memory = reserve && errno != ENOMEM;
    free(reserve);
    if (has_memory)
        attempt_assist(((Batch *)batch)->attempt, take_work, batch);
    return NULL;
}

static void run_batch(void *argument)
{
    Batch *batch = argument;
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    size_t wanted = batch->count > 1 ? min_u64(batch->count, usable_cores()) - 1 : 0;
    while (started < wanted && start_thread(&threads[started], help, batch))
        started++;
    take_work(batch);
    while (started)
        pthread_join(threads[--started], NULL);
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context)
{
    Batch batch = {.work = work, .context = context, .count = count, .attempt = attempt_current()};
    attempt_assist(batch.attempt, run_batch, &batch); /* so no longjmp skips the joins */
}
