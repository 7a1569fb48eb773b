/* Finds asyncio's tasks, and reads tasks and futures, whether they are written in C or in Python.
 */
#pragma once

#include "languages/cpython/coroutines.h"

/* One interpreter's asyncio. */
typedef struct Asyncio {
    int64_t interpreter;
    GeneratorTypes generators;
    Object c_task, c_future;   /* the types of _asyncio, or 0 if it is not in use */
    uint64_t state, coroutine; /* offsets in a task of that type; a future has the first */
    uint64_t node, interpreter_list, thread_list; /* offsets for the lists of 3.14 and later */
} Asyncio;

/* Appends the interpreter's tasks that are not done. False if some may be missing. */
bool find_tasks(Heap *heap, uint64_t interpreter, int64_t id, const Addresses *thread_states,
                PythonTasks *tasks);
bool future_is_done(Heap *heap, const Asyncio *asyncio, Object future);
