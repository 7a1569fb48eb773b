#pragma once

#include "languages/cpython/process_state.h"

/* `stacks` has one for each of the dump's threads. Call python_free whatever this returns. */
MUST_USE bool python_read(Python *python, Process *process, const Stack *stacks, Error *error);

void python_free(Python *python);
