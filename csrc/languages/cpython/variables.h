/* Arguments and locals. */
#pragma once

#include "languages/cpython/process_state.h"

/* Adds arguments and locals to the frames. */
MUST_USE bool python_read_variables(Python *python, Error *error);
void read_variables(struct PythonHeap *heap, PythonFrame *frame); /* to one frame */
