/* Paths as text, and what to tell the user when a file cannot be used. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* An absolute path without `.`, `..` and doubled slashes. Links are not followed. */
void append_normal_path(Text *text, const char *path);
/* Such a path for any other. NULL if the current directory is gone, or memory runs out. */
const char *absolute_path(const char *path, Arena *arena);

/* The advice for an errno. `step_for_path`, which may be NULL, is that if the path is at fault and
 * not the machine. */
const char *next_step(int code, const char *step_for_path);
