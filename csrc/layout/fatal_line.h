/* The line that glog or Abseil formats for a failed CHECK or a LOG(FATAL). Their buffers' layout
 * changes between releases, so it is found by its shape: `F0102 08:59:27.804265 103 a.cc:7] text`.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CHECK_FAILED "Check failed: "

/* How far from the start of a LogMessage's buffer the line may be, and the most that is taken. */
enum { FATAL_LINE_REACH = 32 << 10, FATAL_TEXT_MAX = 4096 };

/* Offsets into the bytes that were searched. */
typedef struct {
    size_t start, text, end;
} FatalLine;

/* Finds the first. Safe in a signal handler. */
bool fatal_line_find(const char *bytes, size_t size, FatalLine *line);
