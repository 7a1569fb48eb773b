/* What is known of the C and C++ libraries' functions by their names alone. */
#pragma once

#include "dump/dump.h"

typedef struct {
    bool never_returns; /* not so those that throw: they come back, to a catch */
    bool is_small;      /* it keeps next to nothing on the stack, and neither do its callees */
    bool waits;         /* for a lock, a thread, input or the clock */
    bool may_call_back; /* as qsort does, and any function that nothing is known of */
    bool throws;        /* and so may run a terminate handler */
    bool raises;        /* a signal */
    bool is_variadic;
} Habits;

/* Either may be NULL. */
Habits habits_of(const Module *module, const char *function);
