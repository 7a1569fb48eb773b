/* The names, files and lines that a log has for its frames. */
#pragma once

#include "fingerprint/roles.h"
#include "model/analysis.h"

/* Frames to which no file could give a line get what the log has, with their inlined calls. Threads
 * get their Python frames. A failed allocation fails the attempt. */
void add_logged_names(Analysis *analysis, const Noise *noise);
