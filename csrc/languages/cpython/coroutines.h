/* Coroutines, generators and async generators, and the chain of those that await each other. */
#pragma once

#include "languages/cpython/objects.h"
#include "languages/cpython/process_state.h"

/* The three built-in types, which share one layout. Names would not do: Cython's types have the
 * same ones, and a dump lacks them without the interpreter's file. */
typedef struct {
    Object items[3];
} GeneratorTypes;

typedef enum {
    COROUTINE_FOREIGN, /* of another type, such as Cython's */
    COROUTINE_CREATED,
    COROUTINE_SUSPENDED,
    COROUTINE_RUNNING,
    COROUTINE_FINISHED,
} CoroutineState;

typedef struct {
    CoroutineState state;
    uint64_t frame;
} Coroutine;

GeneratorTypes generator_types(Heap *heap, Object sys_modules);
/* Also sees through the objects that only forward to one, such as the result of __anext__(). */
Coroutine coroutine_at(Heap *heap, const GeneratorTypes *types, Object object);
/* Appends the frames of a coroutine and of all that it awaits, outermost first. Stops at `most`
 * frames in the list, and at damage, and then says which. */
Stop read_await_chain(Heap *heap, const GeneratorTypes *types, Coroutine coroutine, size_t most,
                      PythonFrames *frames);
