/* The formats whose reports can have several threads, and whose frames have names. */
#pragma once

#include "log/open_traces.h"

bool read_threaded_line(Scanner *scanner);
