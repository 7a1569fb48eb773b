/* Why std::terminate was called, as far as the frames show it. */
#pragma once

#include "model/analysis.h"

/* Whether the frames alone show that an exception was thrown. `throw;` does not: it also calls
 * std::terminate if there is nothing to throw. */
bool frames_show_exception(const Frames *frames);
/* Sets the cause, for a std::terminate with this current exception, which may have been caught. */
void blame_exception(Analysis *analysis, const char *exception);
/* Why std::terminate was called, where no exception was found. */
const char *describe_bare_terminate(const Frames *frames, bool surely_without);
