/* LLVM's symbolizer markup. */
#pragma once

#include "log/open_traces.h"

bool read_markup_line(Scanner *scanner);
