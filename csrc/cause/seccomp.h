/* The system call that a seccomp filter refused. */
#pragma once

#include "model/analysis.h"

/* If the process died of that, or in its handler for that, sets crash.system_call and the message.
 * Call it once the kind is known. */
void explain_refused_call(Analysis *analysis);
