/* What a program and its runtimes print just before a trace. */
#pragma once

#include "log/earlier_lines.h"

/* The message of a glog or Abseil line of severity FATAL, or NULL. */
const char *fatal_message(const char *text);
/* Takes the reason for a crash from the lines before its trace. `prefix` is
 * the length of what the log puts before each line. */
void read_last_words(LogTrace *trace, EarlierLines *lines, size_t prefix);
