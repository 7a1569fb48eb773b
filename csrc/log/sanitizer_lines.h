/* Reports of AddressSanitizer and its kin. All stacks of a report make one trace, so that each
 * helps to verify the files of the others. */
#pragma once

#include "log/open_traces.h"

bool read_sanitizer_line(Scanner *scanner);
