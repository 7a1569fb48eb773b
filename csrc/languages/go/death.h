/* How a Go program died. Its runtime ends a panic, a fatal error and a fatal signal alike: with
 * SIGABRT, under GOTRACEBACK=crash. */
#pragma once

#include "languages/go/state.h"
#include "model/analysis.h"

/* Puts the thread that got the fatal signal first in the report, and returns the goroutine that
 * caused the crash, or NULL. */
const Goroutine *find_culprit(Go *go, Analysis *analysis);
void explain_death(Go *go, Analysis *analysis);
