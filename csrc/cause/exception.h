/* The C++ exception that a thread is handling, read without debug information. */
#pragma once

#include "model/analysis.h"

/* In place of a type whose name is in a file that is missing. */
#define UNKNOWN_EXCEPTION "exception of unknown type"

/* "type: what()", just the type, or NULL. `*searched_all` says whether NULL means there is none. */
const char *describe_exception(Process *process, const ThreadReport *thread, Arena *arena,
                               bool *searched_all);
