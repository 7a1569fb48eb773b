/* Numbered tasks that are done in order, one at a time, by a second thread. Whoever waits for a
 * task does it itself unless that thread is already at work, so a busy machine delays no one. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef void BacklogWork(void *context, uint64_t number);

typedef struct {
    BacklogWork *work;
    void *context;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; /* for the rest; only the owner changes `added` */
    uint64_t added, done, awaited;
    bool is_working, is_closing;
    pthread_cond_t has_tasks, has_progressed;
} Backlog;

void backlog_init(Backlog *backlog, BacklogWork *work, void *context);
/* Drops the tasks that have not begun. */
void backlog_free(Backlog *backlog);

/* Adds the task whose number is `added`. */
void backlog_add(Backlog *backlog);
/* Has the thread work on the tasks. That costs microseconds, so add several first. */
void backlog_wake(Backlog *backlog);
bool backlog_is_empty(Backlog *backlog);
/* Returns when the first `count` tasks are done. */
void backlog_wait(Backlog *backlog, uint64_t count);
/* For tasks in a ring of `slots`: returns the index of a free slot for the next one. */
size_t backlog_slot(Backlog *backlog, size_t slots);
