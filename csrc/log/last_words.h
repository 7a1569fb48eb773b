/* What a program and its runtimes print just before a trace. */
#pragma once

#include "log/line.h"

enum { LAST_WORDS_REACH = 8 << 10 };

/* The message of a glog or Abseil line of severity FATAL, or NULL. */
const char *fatal_message(const char *text);
/* Takes the reason for a crash from the lines before its trace, which ends `before`. `prefix` is
 * the length of what the log puts before each line. */
void read_last_words(LogTrace *trace, const char *before, size_t size, size_t prefix);
