/* What the kernel logs about a fault that nothing handled. */
#pragma once

#include "log/open_traces.h"

bool read_kernel_line(Scanner *scanner);
