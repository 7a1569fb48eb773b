/* From a command's words to its arguments. */
#pragma once

#include "cli/arguments.h"

/* The strings stay those of `words`, whose first is the command's name in messages. Call
 * arguments_free whatever this returns. */
MUST_USE bool parse_arguments(const Syntax *syntax, const Strings *words, Arguments *arguments,
                              Error *error);
void arguments_free(Arguments *arguments);
