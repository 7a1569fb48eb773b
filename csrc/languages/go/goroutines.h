/* Finds the runtime's list of goroutines by its shape, since a stripped file names no variable. */
#pragma once

#include "languages/go/state.h"

/* Fills in `goroutines` and `attached`. */
MUST_USE bool read_goroutines(Go *go, Error *error);
/* Whether a runtime.g lies at `address`. */
bool is_goroutine(Dump *dump, uint64_t address);
/* As in "chan receive", in the runtime's own words; or NULL. */
const char *wait_reason_of(Go *go, const Goroutine *goroutine, Arena *arena);
