/* The report of Python's faulthandler, and of Py_FatalError. */
#pragma once

#include "log/open_traces.h"

bool read_python_line(Scanner *scanner);
