#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Set it where other processes of ours keep every core busy. Decoding then uses no threads. */
extern bool cores_are_busy;

size_t usable_cores(void); /* at most 16 */

/* The thread has all signals but faults blocked, since gdb expects them on its main thread. */
bool start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);

/* Calls work(context, index) for each index below `count`, on all usable cores, and waits.
 * Indices start in order, so put the longest jobs first. */
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);
