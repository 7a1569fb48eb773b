/* Thread states, and the OS threads that run them. */
#pragma once

#include "languages/cpython/process_state.h"

typedef struct {
    uint64_t depth; /* an address on the C stack near its innermost frame, or else 0 */
    uint64_t address;
    uint64_t ident;   /* a pthread_t, as threading.get_ident() gives */
    uint64_t tid;     /* 0 before 3.11 */
    ptrdiff_t thread; /* an index into the dump's threads, or UNPLACED */
    PythonFrames frames;
    bool is_damaged;
    bool is_lent; /* `ident` is another thread's than the one that runs it */
} ThreadState;

typedef VEC(ThreadState) ThreadStates;

void free_states(ThreadStates *states);
/* Sets `thread` and `depth`, and sorts the states so that a thread's innermost comes first. */
bool match_states(Dump *dump, const Stack *stacks, bool several_interpreters, ThreadStates *states);
