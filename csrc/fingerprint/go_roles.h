/* Which of a Go program's frames are not its own. */
#pragma once

#include "model/report.h"

/* The standard library, and what the compiler and cgo generate. Either argument may be NULL. */
bool is_go_machinery(const char *function, const char *file);
/* Whether it is named like `must(err)`, `MustParse` or `Panicf`, or is in a logging package. */
bool panics_for_caller(const Frame *frame);
/* A deferred function that panics again, as that of `go test` does, is not where the bug is. */
void mark_later_panics(Frames *frames);
