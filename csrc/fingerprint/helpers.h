/* Tells by their names the functions that end a program on behalf of their callers. */
#pragma once

#include "fingerprint/rules.h"
#include "model/report.h"

/* Whether the program chose to end. */
bool is_deliberate(Kind kind);
/* `calls_helper`: its callee is one. */
bool is_named_like_helper(const char *function, Kind kind, Rules rules, bool calls_helper);
/* In `BreakDebugger < Flush < ~LogMessage < parse`, the first two only work for the helper. Returns
 * the outermost such helper near the top, or NULL. */
const Frame *outermost_helper(const Frames *frames);
