/* The state of a CPython in a dump: its interpreters, and what each thread does in them. */
#pragma once

#include "languages/cpython/locate.h"
#include "model/report.h"

enum { UNPLACED = -1 };

typedef struct {
    uint64_t address, code;
    const char *function, *file;
    uint32_t line; /* 0 if its instruction has none */
    int64_t interpreter;
    uint64_t anchor;     /* an address within the C frame that runs it, or 0 */
    ptrdiff_t physical;  /* that frame's index in the thread's Stack, or UNPLACED */
    Variables variables; /* with no items unless they were asked for */
} PythonFrame;

typedef VEC(PythonFrame) PythonFrames;

typedef struct {
    bool present; /* it has a state in some interpreter */
    bool holds_gil, is_damaged;
    const char *name;
    uint64_t object;     /* its threading.Thread, or 0 */
    PythonFrames frames; /* innermost first */
    PythonException raising, handling;
} PythonThread;

/* An asyncio task that is not done. */
typedef struct {
    uint64_t address, coroutine;
    uint64_t awaited; /* the future or task that will wake it, or 0 */
    const char *name; /* may be NULL */
    const struct Asyncio *asyncio;
} PythonTask;

typedef VEC(PythonTask) PythonTasks;

typedef struct Python {
    PythonWhereabouts where;
    struct PythonHeap *heap;   /* owns the strings; NULL if the process holds no CPython */
    Interpreters interpreters; /* empty unless the state could be read */
    VEC(PythonThread) threads; /* if so, one for each of the dump's threads */
    uint64_t modules;          /* the main interpreter's sys.modules */
    PythonTasks tasks;
    Strings warnings;
    bool is_unreadable;
} Python;
