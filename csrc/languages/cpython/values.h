/* Objects as text. Nothing is run, so only the built-in types show their content. */
#pragma once

#include "languages/cpython/objects.h"
#include "languages/cpython/process_state.h"

/* Like repr(), within bounds. NULL if it is no object. */
const char *value_text(Heap *heap, Object object);
/* Before 3.12 an exception may still be a class, given as `type`, and its argument. */
PythonException describe_python_exception(Heap *heap, Object type, Object value);
