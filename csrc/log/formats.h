/* Between the scanner and the readers of each format. */
#pragma once

#include "log/scanner.h"

/* Each returns whether scanner->line was one of its own. */
bool read_handler_line(Scanner *scanner);
bool read_glog_line(Scanner *scanner);
bool read_sanitizer_line(Scanner *scanner);
bool read_markup_line(Scanner *scanner);
bool read_kernel_line(Scanner *scanner);
bool read_backtrace_line(Scanner *scanner);

/* Works out which frames are the signal handler's. */
void settle_glog_frames(LogTrace *trace);
/* The message of a glog or Abseil line of severity FATAL, or NULL. */
const char *fatal_message(const char *text);
void markup_layout_free(MarkupLayout *layout);
/* Takes the reason for a crash from the lines before its trace, which ends `before`. `prefix` is
 * the length of what the log puts before each line. */
void read_last_words(LogTrace *trace, const char *before, size_t size, size_t prefix);

/* The open trace that the present line may add to, or NULL. */
LogTrace *trace_of(Scanner *scanner, LogFormat format, uint64_t writer);
/* Closes that one and opens another. `body` is where the line's prefix ends. NULL when memory runs
 * out. */
LogTrace *begin_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body);
LogTrace *continue_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body);
void end_trace(Scanner *scanner, LogTrace *trace);
/* A zeroed frame for the present line, or NULL. */
LogFrame *add_frame(Scanner *scanner, LogTrace *trace, const char *body);
