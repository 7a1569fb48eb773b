/* glibc's backtrace_symbols: "MODULE(SYMBOL+0xOFFSET) [0xADDRESS]", less what it does not know. */
#pragma once

#include "log/open_traces.h"

bool read_backtrace_line(Scanner *scanner);
