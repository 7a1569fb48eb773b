#include "base/backlog.h"

#include "base/parallel.h"

/* Called with the lock held; releases it during the work. */
static void do_next(Backlog *backlog)
{
    uint64_t number = backlog->done;
    backlog->is_working = true;
    pthread_mutex_unlock(&backlog->lock);
    backlog->work(backlog->context, number);
    pthread_mutex_lock(&backlog->lock);
    backlog->is_working = false;
    if (++backlog->done == backlog->awaited)
        pthread_cond_signal(&backlog->has_progressed);
}

static void *serve(void *argument)
{
    Backlog *backlog = argument;
    pthread_mutex_lock(&backlog->lock);
    while (!backlog->is_closing) {
        if (backlog->done < backlog->added && !backlog->is_working)
            do_next(backlog);
        else
            pthread_cond_wait(&backlog->has_tasks, &backlog->lock);
    }
    pthread_mutex_unlock(&backlog->lock);
    return NULL;
}

void backlog_init(Backlog *backlog, BacklogWork *work, void *context)
{
    *backlog = (Backlog){work, context};
    pthread_mutex_init(&backlog->lock, NULL);
    pthread_cond_init(&backlog->has_tasks, NULL);
    pthread_cond_init(&backlog->has_progressed, NULL);
}

void backlog_free(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->is_closing = true;
    pthread_cond_signal(&backlog->has_tasks);
    pthread_mutex_unlock(&backlog->lock);
    if (backlog->has_thread)
        pthread_join(backlog->thread, NULL);
    pthread_cond_destroy(&backlog->has_progressed);
    pthread_cond_destroy(&backlog->has_tasks);
    pthread_mutex_destroy(&backlog->lock);
}

void backlog_add(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->added++;
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_wake(Backlog *backlog)
{
    if (backlog->has_thread)
        pthread_cond_signal(&backlog->has_tasks);
    else
        backlog->has_thread = start_thread(&backlog->thread, serve, backlog);
}

bool backlog_is_empty(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    bool is_empty = backlog->done == backlog->added;
    pthread_mutex_unlock(&backlog->lock);
    return is_empty;
}

static void work_until(Backlog *backlog, uint64_t count)
{
    backlog->awaited = count;
    while (backlog->done < count) {
        if (backlog->is_working)
            pthread_cond_wait(&backlog->has_progressed, &backlog->lock);
        else
            do_next(backlog);
    }
}

void backlog_wait(Backlog *backlog, uint64_t count)
{
    pthread_mutex_lock(&backlog->lock);
    work_until(backlog, count);
    pthread_mutex_unlock(&backlog->lock);
}

size_t backlog_slot(Backlog *backlog, size_t slots)
{
    pthread_mutex_lock(&backlog->lock);
    /* Waiting for each slot separately would cost the thread a system call for each. */
    if (backlog->added - backlog->done == slots)
        work_until(backlog, backlog->done + slots / 4);
    pthread_mutex_unlock(&backlog->lock);
    return backlog->added % slots;
}
