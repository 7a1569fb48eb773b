/* HotSpot's hs_err files, and the summary of one that it prints. */
#pragma once

#include "log/open_traces.h"

bool read_jvm_line(Scanner *scanner);
