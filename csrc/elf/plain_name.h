#pragma once

#include "base/text.h"

/* Appends a function's name without all that varies by compiler and instantiation: return type,
 * parameters, template arguments, ABI tags, anonymous namespaces and the numbers of lambdas. */
void plain_name(const char *function, Text *name);

/* For other readers of a demangled name that begins at `start`. */
/* The length of `operator<<`, `operator()` and the like at `at`; 0 for anything else. */
size_t operator_length(const char *start, const char *at);
/* From an opening bracket of any kind to just after the one that closes it. */
const char *skip_brackets(const char *start, const char *at);
