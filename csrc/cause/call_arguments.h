/* A minidump lacks the heap, and so the runtime's abort message. Its parts were constant arguments
 * of the call that led to the abort, so they can be read from that call's code. */
#pragma once

#include "model/analysis.h"

/* What glibc printed for a failed assertion or a corrupted heap, or NULL. */
const char *message_from_calls(Analysis *analysis);
/* What libstdc++ printed for a failed _GLIBCXX_ASSERTIONS check, or NULL. It keeps no copy. */
const char *library_assertion_from_calls(Analysis *analysis);
/* The demangled type that the innermost __cxa_throw was given, or NULL. */
const char *thrown_type_from_calls(Process *process, const ThreadReport *thread, Arena *arena);
