/* The stacks of goroutines that are not running. */
#pragma once

#include "languages/go/state.h"
#include "model/analysis.h"

/* Adds each distinct stack to the analysis's task_stacks once, and each `go` statement likewise. */
MUST_USE bool unwind_goroutines(Go *go, Analysis *analysis, Unwinder *unwinder, Error *error);
