/* Whether a trace shows that its process died. */
#pragma once

#include "log/trace.h"

typedef enum {
    FATE_SURVIVED, /* the process lived on, or the lines were only like a trace */
    FATE_STOPPED,  /* a debugger showed its stacks, and the log does not say why */
    FATE_DIED,
} Fate;

/* Call it once, on a trace that has ended. It leaves one entry for each thread that has frames,
 * with the crashed one first. */
Fate settle_fate(LogTrace *trace);
