/* The value of a panic, in the words that the runtime prints. */
#pragma once

#include "languages/go/state.h"

/* A Go string's bytes, cut to a length for a message; or NULL. `header` holds its pointer and
 * length. */
const char *go_string_at(Process *process, uint64_t header, Arena *arena);
/* Of the goroutine's first panic, with a line for each that followed. NULL if there is none. */
const char *go_panic_message(Process *process, const Goroutine *goroutine, Arena *arena);
