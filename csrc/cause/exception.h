/* The C++ exception that a thread is handling, read without debug information. */
#pragma once

#include "model/analysis.h"

/* In place of a type whose name is in a file that is missing. */
#define UNKNOWN_EXCEPTION "exception of unknown type"

/* "type: what()", just the type, or NULL. `*searched_all` says whether NULL means there is none. */
const char *describe_exception(Process *process, const ThreadReport *thread, Arena *arena,
                               bool *searched_all);
/* Whether the frames alone show that an exception was thrown. `throw;` does not: it also calls
 * std::terminate if there is nothing to throw. */
bool frames_show_exception(const Frames *frames);
/* Sets the cause, for a std::terminate with this current exception, which may have been caught. */
void blame_exception(Analysis *analysis, const char *exception);
/* Why std::terminate was called, where no exception was found. */
const char *describe_bare_terminate(const Frames *frames, bool surely_without);
