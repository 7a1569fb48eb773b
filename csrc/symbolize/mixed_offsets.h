/* folly and ClickHouse print each frame's offset in its module, but not which module that is. */
#pragma once

#include "symbolize/fit.h"

/* Sets `is_own[i]` for each frame that is shown to lie in the file. False if the file does not fit,
 * or fits so few frames that it may be by chance. */
bool find_own_frames(Probe *probe, const LogTrace *trace, bool *is_own);
