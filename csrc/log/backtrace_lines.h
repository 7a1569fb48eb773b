/* Lists of frames: backtrace_symbols, and the layouts of log/frame_text.h. */
#pragma once

#include "log/open_traces.h"

bool read_backtrace_line(Scanner *scanner);
