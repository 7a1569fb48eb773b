#pragma once

#include "log/trace.h"

/* Works out which frames of a glog or Abseil trace are the signal handler's. */
void settle_glog_frames(LogTrace *trace);
