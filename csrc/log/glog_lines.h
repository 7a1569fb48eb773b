/* glog's and Abseil's traces, of a signal or of a failed CHECK. */
#pragma once

#include "log/open_traces.h"

bool read_glog_line(Scanner *scanner);
