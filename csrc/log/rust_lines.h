/* What Rust's default panic hook prints. */
#pragma once

#include "log/open_traces.h"

bool read_rust_line(Scanner *scanner);
