/* Puts the goroutines into the report. */
#pragma once

#include "languages/go/state.h"
#include "model/analysis.h"

/* The goroutine that a thread runs or works for, or NULL. `*first` gets the index of the first
 * physical frame that does so. */
Goroutine *goroutine_of(const Go *go, const Stack *stack, size_t *first);
/* `crashed` may be NULL. False when memory runs out. */
MUST_USE bool add_goroutine_tasks(Go *go, Analysis *analysis, const Goroutine *crashed);
