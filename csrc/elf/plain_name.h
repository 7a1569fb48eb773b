#pragma once

#include "base/text.h"

/* Appends a function's name without all that varies by compiler and instantiation: return type,
 * parameters, template arguments, ABI tags, anonymous namespaces and the numbers of lambdas. */
void plain_name(const char *function, Text *name);
