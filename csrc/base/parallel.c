#include "base/parallel.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/vec.h"

enum { MAX_THREADS = 16 };

typedef struct {
    void (*work)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
} Batch;

bool start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void *drain(void *argument)
{
    Batch *batch = argument;
    for (size_t index; (index = atomic_fetch_add(&batch->next, 1)) < batch->count;)
        batch->work(batch->context, index);
    return NULL;
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context)
{
    Batch batch = {.work = work, .context = context, .count = count};
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    cpu_set_t cores;
    if (count > 1 && sched_getaffinity(0, sizeof cores, &cores) == 0) {
        size_t wanted = min_u64(min_u64(count, (size_t)CPU_COUNT(&cores)), MAX_THREADS) - 1;
        while (started < wanted && start_thread(&threads[started], drain, &batch))
            started++;
    }
    drain(&batch);
    while (started)
        pthread_join(threads[--started], NULL);
}
