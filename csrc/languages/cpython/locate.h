/* Finds CPython's runtime in a process, and tells its version, without debug information. */
#pragma once

#include "unwind/stack.h"

typedef struct {
    const Module *module; /* NULL if the process holds no CPython */
    uint64_t runtime;     /* the address of _PyRuntime, or 0 */
    unsigned minor;       /* 0 if unknown */
    char version[24];     /* empty if unknown */
    bool is_final;        /* before its first release candidate, a version's layout still changes */
    bool free_threaded;
} PythonWhereabouts;

PythonWhereabouts locate_python(Process *process, const Stack *stacks, size_t count);
/* Whether a module's base name is that of an interpreter or of its shared library. */
bool is_python_module(const char *name);
/* The function that runs bytecode, whole or a part that the compiler split off. */
bool is_eval_loop(const char *function);

/* Calls `match` on each word of a module's variables. Returns the first address that it accepts. */
typedef bool Matcher(Dump *dump, uint64_t address, uint64_t word, const void *context);
uint64_t search_data(Dump *dump, const Module *module, Matcher *match, const void *context);
